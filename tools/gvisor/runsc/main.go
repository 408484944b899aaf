// Command runsc is gVisor's command-line tool. When it is run under the name runsc-paddock, it has two subcommands of
// Paddock's instead of its own: start and save. The runner's gVisor driver calls those.
//
// The subcommands speak gVisor's internal protocols, so they are built together with gVisor. An old checkpoint is then
// restored by the subcommands that match its own version of gVisor.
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

// containerID is the ID of every guest. It need not be unique, because each guest has its own --root directory.
const containerID = "guest"

func main() {
	if os.Args[0] != "runsc-paddock" {
		maincli.Main()
		return
	}

	const noGroup = ""
	commands := map[util.SubCommand]string{
		&subcommand{name: "start", action: &startAction{}}: noGroup,
		&subcommand{name: "save", action: &saveAction{}}:   noGroup,
	}
	cli.Run(nil, commands, nil)
}

// action is the part of a subcommand that differs between start and save.
type action interface {
	SetFlags(*flag.FlagSet)
	run(*config.Config) error
}

// subcommand adapts an action to util.SubCommand.
type subcommand struct {
	action

	name string
}

func (s *subcommand) Name() string   { return s.name }
func (*subcommand) Synopsis() string { return "" }
func (*subcommand) Usage() string    { return "" }

func (*subcommand) FetchSpec(*config.Config, *flag.FlagSet) (string, *specs.Spec, error) {
	return containerID, nil, nil
}

func (s *subcommand) Execute(_ context.Context, _ *flag.FlagSet, args ...any) subcommands.ExitStatus {
	conf := args[0].(*config.Config) //nolint:errcheck // runsc always passes its config first
	if err := s.run(conf); err != nil {
		return util.Errorf("%v", err)
	}
	return subcommands.ExitSuccess
}
