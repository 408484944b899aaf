// Command paddock-guest is the guest agent, the first process of every sandbox. See package guest.
package main

import "github.com/paddock-run/paddock/internal/guest"

func main() { guest.Main() }
