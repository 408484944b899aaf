// Package devcontainer builds templates from dev containers (https://containers.dev), by turning them into Dockerfiles.
//
// The CLI reads devcontainer.json (read.go), and sends its image or Dockerfile with a Config. The server fetches the
// features (features.go), builds the Dockerfile, and only then knows the image's own settings. It merges all of these
// into the build's last instructions (plan.go).
package devcontainer

import (
	"encoding/json"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/userjson"
)

// WorkspaceContext is the name of the build context that has the project.
const WorkspaceContext = "paddock-workspace"

// settings are the properties that devcontainer.json shares with features, and with the label of an image.
type settings struct {
	// A variable that is null is left as it is.
	ContainerEnv  map[string]*string `json:"containerEnv,omitempty"`
	RemoteEnv     map[string]*string `json:"remoteEnv,omitempty"`
	ContainerUser string             `json:"containerUser,omitempty"`
	RemoteUser    string             `json:"remoteUser,omitempty"`
	UserEnvProbe  string             `json:"userEnvProbe,omitempty"`

	// Each command is a line of shell, an argv, or an object whose values are such commands.
	OnCreateCommand      any `json:"onCreateCommand,omitempty"`
	UpdateContentCommand any `json:"updateContentCommand,omitempty"`
	PostCreateCommand    any `json:"postCreateCommand,omitempty"`
	PostStartCommand     any `json:"postStartCommand,omitempty"`
}

// Config has the properties of devcontainer.json that the server applies.
type Config struct {
	settings

	WorkspaceFolder string `json:"workspaceFolder,omitempty"`
	// Features maps the ID of each feature to its options. The files of a local feature are in the build context that
	// has the ID as its name.
	Features                    map[string]json.RawMessage `json:"features,omitempty"`
	OverrideFeatureInstallOrder []string                   `json:"overrideFeatureInstallOrder,omitempty"`
}

// ParseConfig reads the JSON of a Config.
func ParseConfig(text string) (*Config, error) {
	config := &Config{}
	if err := userjson.UnmarshalFile(text, config, repeatedKeys); err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the dev container's settings cannot be read: %v", err)
	}
	if config.WorkspaceFolder == "" {
		return nil, errdefs.New(errdefs.Invalid, "the dev container has no workspaceFolder").
			WithHint("give the directory that the project is copied to")
	}
	return config, nil
}
