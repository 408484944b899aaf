package commands

import (
	"cmp"
	"log"
	"strings"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// terminalsDir has a directory for each terminal whose command lines are steps.
const terminalsDir = rootfs.AgentDir + "/terminals"

// beginSteps begins the step of a command that is about to start, and returns the function that ends it.
// For a terminal, it adds to the program's environment.
func (s *Service) beginSteps(req *guestpb.StartRequest, prog *program) (end func()) {
	id := req.GetId()
	if req.GetResident() || req.GetInternal() {
		return func() { s.steps.HarnessExited(id) }
	}

	text := cmp.Or(strings.Join(req.GetArgv(), " "), req.GetScript(), strings.Join(prog.argv, " "))
	step := s.steps.Begin(&guestpb.Step{Id: id, Kind: string(sandbox.CommandStep), Text: text})
	if step == nil || req.GetTerminal() == nil {
		return step.End
	}

	terminal, err := s.steps.OpenTerminal(step, terminalsDir+"/"+id, prog.user.UID, prog.env)
	if err != nil {
		log.Print("paddock-guest: ", err) // The whole command is then one step.
	}
	return func() {
		terminal.Close()
		step.End()
	}
}
