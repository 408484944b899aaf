// Package image defines how a template is kept on a host: its root file system as one uncompressed EROFS image, named
// by its digest, and a manifest that says how to run it. It is used by the server, the runner and the CLI.
package image

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// FormatVersion is the version of the manifests that this release reads and writes.
const FormatVersion = 1

// Default is the template of a sandbox that names no template.
const Default = "base"

// DevcontainerLabel is the label in which a container image has its settings as a dev container.
const DevcontainerLabel = "devcontainer.metadata"

// DefaultResources are the default resources of a template that is made from a container image.
var DefaultResources = sandbox.Resources{CPUs: 2, Memory: 1 << 30, Disk: 10 << 30, Processes: 1024}

// Manifest describes a template. Its JSON is stored and hashed, so the keys and their order must never change.
type Manifest struct {
	Version     int    `json:"version"`
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	// Image is the SHA-256 of the root file system's image. It is empty until the template has been built.
	Image string `json:"image,omitempty"`

	// User, Cwd and Env are the defaults for commands. An empty Cwd means the user's home directory.
	User string            `json:"user"`
	Cwd  string            `json:"cwd,omitempty"`
	Env  map[string]string `json:"env,omitempty"`

	// Start is a script that runs in the background from boot on.
	Start string `json:"start,omitempty"`
	// Ready is a script that is repeated until it succeeds. No sandbox is handed out before then.
	Ready string `json:"ready,omitempty"`
	// Warm maps a language to a cell that its kernel runs before any sandbox is handed out.
	Warm map[string]string `json:"warm,omitempty"`

	// Entrypoint, Cmd, Shell and Health mean what they do in a container image. Only builds use them.
	Entrypoint []string `json:"entrypoint,omitempty"`
	Cmd        []string `json:"cmd,omitempty"`
	Shell      []string `json:"shell,omitempty"`
	Health     []string `json:"health,omitempty"`

	// Registries maps the name of each package registry to its addresses, for the network presets. The server trusts
	// this field only in a built-in template.
	Registries map[string][]string `json:"registries,omitempty"`
	// Harnesses names the coding agents that are installed in the template.
	Harnesses []string `json:"harnesses,omitempty"`
	// Resources are the default resources of the template's sandboxes.
	Resources sandbox.Resources `json:"shape"`
	// Devcontainer is the value of the DevcontainerLabel of a container image. Only builds use it.
	Devcontainer string `json:"devcontainer,omitempty"`

	// KnownDigest is set if Env could not be decrypted, so that the digest cannot be computed.
	KnownDigest string `json:"-"`
}

// Digest identifies one version of a template. It covers both the manifest and the image.
func (m *Manifest) Digest() string {
	if m.KnownDigest != "" {
		return m.KnownDigest
	}
	content, _ := json.Marshal(m) //nolint:errchkjson // The manifest came from JSON.
	return fmt.Sprintf("%x", sha256.Sum256(content))
}
