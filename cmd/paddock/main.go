// Command paddock is the server, the runner of each sandbox, and the CLI.
package main

import (
	"os"

	"github.com/paddock-run/paddock/internal/cli"
	"github.com/paddock-run/paddock/internal/launch/local"
)

// version is set by the Makefile.
var version = "dev"

func main() {
	local.RunIfRunner()
	os.Exit(cli.Main(version))
}
