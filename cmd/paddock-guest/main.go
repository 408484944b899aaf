// Command paddock-guest is the first process of every sandbox.
package main

import "github.com/paddock-run/paddock/internal/guest"

func main() { guest.Main() }
