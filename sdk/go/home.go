package paddock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrNoServer means that no server was specified, and that none is running on this machine.
var ErrNoServer = errors.New("no Paddock server is running; " +
	"start one with `paddock env`, or set PADDOCK_URL and PADDOCK_API_KEY")

// A server writes its [Endpoint] to the file ServerFile in its home directory, and locks the byte at offset
// ServerReadyByte for as long as it is serving. Clients check the lock, because a stale file would make them send the
// API key to whichever program now has the port.
const (
	ServerFile      = "server.json"
	ServerReadyByte = 1
)

// DefaultHome returns the home directory of this machine's server: PADDOCK_HOME if it is set, or else the directory
// paddock in the XDG state directory.
func DefaultHome() (string, error) {
	if home := os.Getenv("PADDOCK_HOME"); home != "" {
		return filepath.Abs(home) //nolint:wrapcheck // it fails only with the error of getwd
	}
	if state := os.Getenv("XDG_STATE_HOME"); filepath.IsAbs(state) {
		return filepath.Join(state, "paddock"), nil
	}
	home, err := os.UserHomeDir()
	if err != nil {
		return "", fmt.Errorf("%w; set PADDOCK_HOME", err)
	}
	return filepath.Join(home, ".local", "state", "paddock"), nil
}

// localEndpoint returns the endpoint of the server that is running in a home directory, or ErrNoServer.
func localEndpoint(home string) (Endpoint, error) {
	file, err := os.Open(filepath.Join(home, ServerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return Endpoint{}, ErrNoServer
	}
	if err != nil {
		return Endpoint{}, fmt.Errorf("%w; set PADDOCK_HOME to a directory that you own", err)
	}
	defer file.Close()
	if !isLocked(file, ServerReadyByte) {
		return Endpoint{}, ErrNoServer
	}

	var endpoint Endpoint
	if json.NewDecoder(file).Decode(&endpoint) != nil || endpoint.APIKey == "" {
		return Endpoint{}, ErrNoServer // the file is damaged, and the server is about to rewrite it
	}
	return endpoint, nil
}
