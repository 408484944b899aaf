// Package servercmd has the CLI commands that run, examine or move a server on this machine. Unlike the commands in
// clientcmd, they use the server's packages and settings directly.
package servercmd

import (
	"runtime"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
)

// Section returns the commands that the top-level help lists under its last title.
func Section(out *output.Printer, version string) cmdline.Section {
	return cmdline.Section{
		Title: "Run a server on this machine:",
		Commands: []*cobra.Command{
			newServeCommand(version),
			newShutdownCommand(out),
			newDoctorCommand(out, version),
			newSelftestCommand(out, version),
			newMigrateCommand(out),
			newVersionCommand(out, version),
		},
	}
}

func newVersionCommand(out *output.Printer, version string) *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cmdline.Exactly(0),
		RunE: func(*cobra.Command, []string) error {
			build := map[string]string{"version": version, "go": runtime.Version(), "arch": runtime.GOARCH}
			return out.Result(build, "paddock "+version)
		},
	}
}
