// Command runsc is gVisor's own, with two more verbs by which Paddock's driver starts and saves a guest.
// They speak gVisor's inner protocols, so they are built with it, and an old checkpoint keeps the ones that it needs.
package main

import (
	"context"
	"os"

	"github.com/google/subcommands"
	"github.com/opencontainers/runtime-spec/specs-go"
	"gvisor.dev/gvisor/runsc/cli"
	"gvisor.dev/gvisor/runsc/cli/maincli"
	"gvisor.dev/gvisor/runsc/cmd/util"
	"gvisor.dev/gvisor/runsc/config"
	"gvisor.dev/gvisor/runsc/flag"
)

// id is that of every guest. Each has a root of its own.
const id = "guest"

func main() {
	if os.Args[0] != "runsc-paddock" {
		maincli.Main()
	}
	cli.Run(nil, map[util.SubCommand]string{&verb{"start", &start{}}: "", &verb{"save", &save{}}: ""}, nil)
}

type action interface {
	SetFlags(*flag.FlagSet)
	run(*config.Config) error
}

// verb fits an action to runsc's command line.
type verb struct {
	name string
	action
}

func (v *verb) Name() string   { return v.name }
func (*verb) Synopsis() string { return "" }
func (*verb) Usage() string    { return "" }

func (*verb) FetchSpec(*config.Config, *flag.FlagSet) (string, *specs.Spec, error) {
	return id, nil, nil
}

func (v *verb) Execute(_ context.Context, _ *flag.FlagSet, args ...any) subcommands.ExitStatus {
	if err := v.run(args[0].(*config.Config)); err != nil { //nolint:errcheck // runsc passes that
		return util.Errorf("%v", err)
	}
	return subcommands.ExitSuccess
}
