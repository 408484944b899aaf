package model

import _ "embed" // for the agent

// Agent is a Python program that speaks ACP, and takes each line of a prompt as an order.
//
//go:embed agent.py
var Agent string
