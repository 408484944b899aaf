package runfiles

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// SandboxName returns the name that a local path gets in the sandbox. For a path with no name of its own, such as "."
// or "/", it is ".": the directory's contents go straight into the home directory.
func SandboxName(local string) string {
	if name := filepath.Base(local); name != ".." && name != "/" {
		return name
	}
	return "."
}

// LocalName returns the name that a sandbox's path gets on this machine.
func LocalName(remote string) string {
	if name := path.Base(remote); name != "~" {
		return SandboxName(name)
	}
	return "."
}

// WithForceHint adds the next step to an error about overwriting a local git repository's data. Any other error, or
// nil, is returned unchanged.
func WithForceHint(err error) error {
	if errors.Is(err, archive.ErrGitData) {
		return fmt.Errorf("%w; copy to a new directory and `git fetch` from there, or overwrite it with --force", err)
	}
	return err
}

// Validate finds the mistakes in the paths that need no sandbox to detect.
func (o Options) Validate() error {
	for _, local := range o.Inputs {
		if _, err := os.Stat(local); err != nil {
			return cmdline.LocalPathError("--in", err)
		}
	}
	for _, remote := range o.Outputs {
		if err := archive.CheckOutsideGit(LocalName(remote)); err != nil && !o.Force {
			return fmt.Errorf("--out %s: %w", remote, WithForceHint(err))
		}
	}
	if err := validateDistinct("--in", o.Inputs, SandboxName); err != nil {
		return err
	}
	return validateDistinct("--out", o.Outputs, LocalName)
}

// validateDistinct refuses two different paths that would be copied to the same name.
func validateDistinct(flag string, paths []string, destinationOf func(string) string) error {
	sources := map[string]string{}
	for _, source := range paths {
		destination := destinationOf(source)
		if other, ok := sources[destination]; ok && path.Clean(other) != path.Clean(source) {
			return exit.Usagef("%[1]s %[2]s and %[1]s %[3]s would both be copied to %[4]q; copy their parent directory instead",
				flag, other, source, destination)
		}
		sources[destination] = source
	}
	return nil
}
