// Command paddock-guest is the first process of every sandbox.
package main

import (
	"log"

	"github.com/paddock-run/paddock/internal/guest"
)

func main() {
	log.SetFlags(0)
	log.Fatal("paddock-guest: ", guest.Run())
}
