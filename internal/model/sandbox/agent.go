package sandbox

// Agent is the coding agent that a sandbox or a session is for. It is part of a stored format: add, but never rename.
type Agent struct {
	Harness string `json:"harness"`
	// Provider is the model's provider. It is empty for a harness that has no providers.
	Provider string `json:"provider,omitempty"`
	Model    string `json:"model,omitempty"`
	BaseURL  string `json:"base_url,omitempty"`
	MCP      []MCP  `json:"mcp,omitempty"`
}

// MCP is a Model Context Protocol server that gives a coding agent tools. It has either a URL or a command.
type MCP struct {
	Name    string `json:"name"`
	URL     string `json:"url,omitempty"`
	Command string `json:"command,omitempty"`
}

// StandInGPUPrefix begins the name of a GPU that has no device behind it, for trying out leases on any host.
const StandInGPUPrefix = "stand-in-"

// CommandHarnessPrefix begins the name of a harness that is not in the catalog, but is a command that speaks ACP.
const CommandHarnessPrefix = "acp:"
