// Command paddock-runner holds one sandbox. The paddock executable carries it, and
// starts one for each. It is apart so that none pays to load the server's libraries.
package main

import (
	"log"
	"os"

	"github.com/paddock-run/paddock/internal/host/launcher/local"
)

func main() {
	if len(os.Args) != 2 || os.Getpid() != 1 {
		log.Fatal("this program is started by Paddock's server, and runs nowhere else")
	}
	log.Fatal(local.Run(os.Args[1]))
}
