// Command paddock-runner is the host process of one sandbox. It is embedded in the paddock executable, and the
// server starts one runner for each sandbox. It is a separate program so that no sandbox pays the time and memory
// to load the server's database and cloud libraries.
package main

import (
	"log"
	"os"

	"github.com/paddock-run/paddock/internal/host/launcher/local"
)

func main() {
	// The launcher always starts a runner as PID 1 of a new PID namespace.
	if len(os.Args) != 2 || os.Getpid() != 1 {
		log.Fatal("paddock-runner cannot be run by hand; the Paddock server starts it")
	}
	log.Fatal(local.Run(os.Args[1]))
}
