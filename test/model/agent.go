package model

import _ "embed" // for the agent

// Agent is the source of a Python coding agent that speaks ACP and treats each line of a prompt as a command.
//
//go:embed agent.py
var Agent string
