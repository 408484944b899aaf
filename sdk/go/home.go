package paddock

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// ErrNoServer means that no server is named, and none runs in the home.
var ErrNoServer = errors.New("no Paddock server is running; start one with `paddock env`, or set PADDOCK_URL and PADDOCK_API_KEY")

// A server announces itself in its home's ServerFile, as an Endpoint, and holds
// a lock on the byte at ServerReadyByte for as long as that is true. Without
// the lock, a key could be sent to whoever has the port now.
const (
	ServerFile      = "server.json"
	ServerReadyByte = 1
)

// DefaultHome is PADDOCK_HOME, or else paddock in the XDG state folder.
func DefaultHome() (string, error) {
	if home := os.Getenv("PADDOCK_HOME"); home != "" {
		return filepath.Abs(home)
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

func localEndpoint(home string) (endpoint Endpoint, err error) {
	f, err := os.Open(filepath.Join(home, ServerFile))
	if errors.Is(err, fs.ErrNotExist) {
		return endpoint, ErrNoServer
	} else if err != nil {
		return endpoint, fmt.Errorf("%w; set PADDOCK_HOME to a folder of your own", err)
	}
	defer f.Close()
	if !locked(f, ServerReadyByte) {
		return endpoint, ErrNoServer
	}
	if json.NewDecoder(f).Decode(&endpoint) != nil || endpoint.APIKey == "" {
		return Endpoint{}, ErrNoServer // the file is damaged, and its server is about to write it again
	}
	return endpoint, nil
}
