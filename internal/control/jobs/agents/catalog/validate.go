package catalog

import (
	"net/url"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

const (
	maxMCPServers = 32
	// maxSettingLength limits a model's name or a URL.
	maxSettingLength = 2048
)

// ValidateAgent checks the model, base URL and MCP servers that a user has chosen.
func ValidateAgent(agent sandbox.Agent) error {
	if len(agent.Model) > maxSettingLength || strings.ContainsFunc(agent.Model, func(r rune) bool { return r < ' ' }) {
		return errdefs.New(errdefs.Invalid, "%.80q cannot name a model", agent.Model).
			WithHint("write the model's name as its provider does")
	}
	if len(agent.MCP) > maxMCPServers {
		return errdefs.New(errdefs.Invalid, "there are %d MCP servers", len(agent.MCP)).
			WithHint("give at most %d", maxMCPServers)
	}
	if agent.BaseURL != "" {
		if err := validateURL("the base URL", agent.BaseURL); err != nil {
			return err
		}
	}

	seen := map[string]bool{}
	for _, server := range agent.MCP {
		if seen[server.Name] {
			return errdefs.New(errdefs.Invalid, "two MCP servers are named %.80q", server.Name).
				WithHint("give each server a unique name")
		}
		seen[server.Name] = true
		if err := validateMCPServer(server); err != nil {
			return err
		}
	}
	return nil
}

func validateMCPServer(server sandbox.MCP) error {
	hasURL := server.URL != ""
	hasCommand := server.Command != ""
	if hasURL == hasCommand || !isValidCommand(server.Command) {
		return errdefs.New(errdefs.Invalid, "the MCP server %.80q needs a URL or a command, and not both", server.Name).
			WithHint("give exactly one of them")
	}
	if err := sandbox.ValidateName("MCP server", server.Name); err != nil {
		return err
	}
	if hasURL {
		return validateURL("the URL of the MCP server "+server.Name, server.URL)
	}
	return nil
}

// isValidCommand reports whether a shell command can be passed to a process as an argument.
func isValidCommand(command string) bool {
	return len(command) <= sandbox.MaxString && !strings.ContainsRune(command, 0)
}

// validateURL accepts an HTTP or HTTPS URL that has no credentials. what names the URL in the error.
func validateURL(what, address string) error {
	parsed, err := url.Parse(address)
	isWebURL := err == nil && (parsed.Scheme == "https" || parsed.Scheme == "http") && parsed.Hostname() != ""
	if !isWebURL || len(address) > maxSettingLength {
		return errdefs.New(errdefs.Invalid, "%s is not an http or https URL", what).
			WithHint("write it like https://example.com/v1")
	}
	if parsed.User != nil {
		return errdefs.New(errdefs.Invalid, "%s contains a user name or token, which the sandbox would see", what).
			WithHint("store the credential with `paddock secret set` instead")
	}
	return nil
}
