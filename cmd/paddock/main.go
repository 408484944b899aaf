// Command paddock is the server and the CLI.
package main

import (
	"os"

	"github.com/paddock-run/paddock/internal/cli"
	_ "github.com/paddock-run/paddock/internal/sys/gctune"
)

// version is set by the Makefile.
var version = "dev"

func main() {
	os.Exit(cli.Main(version))
}
