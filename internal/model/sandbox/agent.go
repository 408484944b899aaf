package sandbox

// Agent is the coding agent that a sandbox or a session is for. It is part of a stored format: add, but never rename.
type Agent struct {
	Harness string `json:"harness"`
	// Provider is that of the model, where the harness has any.
	Provider string `json:"provider,omitempty"`
	Model    string `json:"model,omitempty"`
	BaseURL  string `json:"base_url,omitempty"`
	MCP      []MCP  `json:"mcp,omitempty"`
}

// MCP is a server of tools for an agent. It has a URL or a command.
type MCP struct {
	Name    string `json:"name"`
	URL     string `json:"url,omitempty"`
	Command string `json:"command,omitempty"`
}

// StandInGPUPrefix begins the name of a GPU that has no device behind it.
const StandInGPUPrefix = "stand-in-"

// CommandHarnessPrefix begins the name of a harness that is not in the catalog, but is a command that speaks ACP.
const CommandHarnessPrefix = "acp:"
