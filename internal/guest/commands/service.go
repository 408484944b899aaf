// Package commands runs the user's commands, and keeps their output and exit status for clients to collect. A command
// is independent of the connection that started it. The package runs in the guest agent.
package commands

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/outputlog"
	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Service implements guestpb.CommandServiceHandler.
type Service struct {
	processes *process.Table
	spool     *outputlog.Spool
	steps     *steps.Recorder
	settings  func() *guestpb.Settings

	// startMu serializes starts, so that the limits hold and each ID runs only once. It is locked before mu.
	startMu sync.Mutex

	mu sync.Mutex
	// commands is in order of start.
	commands []*command
	// pendingNotice is a message from the host, which the next command or cell shows to the user.
	pendingNotice string
}

// New returns a service with no commands. settings returns the guest's current settings.
func New(
	processes *process.Table, spool *outputlog.Spool, recorder *steps.Recorder, settings func() *guestpb.Settings,
) *Service {
	return &Service{processes: processes, spool: spool, steps: recorder, settings: settings}
}

func (s *Service) allCommands() []*command {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.commands)
}

func (s *Service) find(id string) (*command, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range slices.Backward(s.commands) {
		if c.id == id {
			return c, nil
		}
	}
	return nil, errdefs.New(errdefs.CommandNotFound, "the sandbox has no command %q", id).
		WithHint("list its commands with `paddock ps --all`; only the last %d finished commands are kept",
			guestapi.MaxFinished)
}

// Start starts a command. If a command with the same ID has been started already, it describes that command instead, so
// the call is safe to retry.
func (s *Service) Start(_ context.Context, req *guestpb.StartRequest) (*guestpb.Command, error) {
	c, err := s.findOrStart(req)
	if err != nil {
		return nil, err
	}
	return c.describe(), nil
}

func (s *Service) findOrStart(req *guestpb.StartRequest) (*command, error) {
	s.startMu.Lock()
	defer s.startMu.Unlock()
	if existing, err := s.find(req.GetId()); err == nil {
		return existing, nil
	}

	settings := s.settings()
	if err := s.checkRunningLimit(req.GetBackground(), settings); err != nil {
		return nil, err
	}
	prog, err := newProgram(req, settings)
	if err != nil {
		return nil, err
	}

	s.mu.Lock()
	notice := s.pendingNotice
	s.mu.Unlock()
	c := newCommand(req, prog, s.spool.NewLog(), notice)
	c.endSteps = s.beginSteps(req, prog)
	if err := c.start(req, prog, s.processes); err != nil {
		c.endSteps()
		return nil, err
	}

	s.mu.Lock()
	s.commands = append(s.commands, c)
	// The notice is cleared only now, so that it is not lost with a command that fails to start.
	if s.pendingNotice == notice {
		s.pendingNotice = ""
	}
	s.mu.Unlock()

	go s.PruneFinished(guestapi.MaxFinished)
	return c, nil
}

// checkRunningLimit returns an error if no more commands may start. Foreground and background commands have separate
// limits.
func (s *Service) checkRunningLimit(background bool, settings *guestpb.Settings) error {
	running := 0
	for _, c := range s.allCommands() {
		if !c.hasFinished() && c.info.GetBackground() == background {
			running++
		}
	}

	kind, limit := "commands", guestapi.MaxRunning
	if background {
		kind, limit = "background commands", int(settings.GetMaxBackground())
	}
	if running >= limit {
		return errdefs.New(errdefs.LimitReached, "the sandbox is already running %d %s, which is its limit", running, kind).
			WithHint("wait for a command to finish, or stop one with `paddock kill`")
	}
	return nil
}

// PruneFinished forgets all finished commands except the keep most recent. It also keeps any command whose output is
// being read, or which has left processes running that the user may want to kill.
func (s *Service) PruneFinished(keep int) {
	finished := slices.DeleteFunc(s.allCommands(), func(c *command) bool { return !c.hasFinished() })
	if len(finished) <= keep {
		return
	}
	slices.SortFunc(finished, func(a, b *command) int {
		return a.exit.GetAt().AsTime().Compare(b.exit.GetAt().AsTime())
	})

	for _, c := range finished[:len(finished)-keep] {
		if c.log.InUse() {
			continue
		}
		if c.tree != nil && !c.tree.RemoveIfEmpty() {
			continue
		}
		c.log.Remove()
		s.mu.Lock()
		s.commands = slices.DeleteFunc(s.commands, func(other *command) bool { return other == c })
		s.mu.Unlock()
	}
}

// List describes the running commands and the finished commands that are still remembered, oldest first.
func (s *Service) List(context.Context, *emptypb.Empty) (*guestpb.CommandList, error) {
	var list guestpb.CommandList
	for _, c := range s.allCommands() {
		list.Commands = append(list.Commands, c.describe())
	}
	return &list, nil
}

// Input writes to a command's stdin or terminal.
func (s *Service) Input(ctx context.Context, req *guestpb.InputRequest) (*emptypb.Empty, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	return &emptypb.Empty{}, c.input.write(ctx, req)
}

// Signal sends a signal to a command's processes, including any that it has left running after it finished. For
// SIGKILL, it waits for the processes to exit.
func (s *Service) Signal(ctx context.Context, req *guestpb.SignalRequest) (*guestpb.Command, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	sig, err := parseSignal(req.GetSignal())
	if err != nil {
		return nil, err
	}
	if err := c.signal(ctx, sig, req.GetLeaderOnly()); err != nil {
		return nil, err
	}
	return c.describe(), nil
}

// parseSignal accepts a standard signal's number, or its name in any case, with or without "SIG".
func parseSignal(name string) (unix.Signal, error) {
	const lastStandardSignal = 31
	fullName := "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	for sig := unix.Signal(1); sig <= lastStandardSignal; sig++ {
		if unix.SignalName(sig) == fullName || strconv.Itoa(int(sig)) == name {
			return sig, nil
		}
	}
	return 0, errdefs.New(errdefs.Invalid, "%q is not a signal", name).
		WithHint("use a name such as TERM, INT or KILL, or its number")
}

// Resize changes the size of a command's terminal.
func (s *Service) Resize(_ context.Context, req *guestpb.ResizeRequest) (*emptypb.Empty, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if !c.info.GetTerminal() {
		return nil, errdefs.New(errdefs.Invalid, "the command has no terminal").WithHint("start the command with a terminal")
	}
	if err := resizeTerminal(c.input.file, req.GetSize()); err != nil {
		return nil, errInputClosed()
	}
	return &emptypb.Empty{}, nil
}

// RecordOOMKill records that a process in the named tree is being killed for lack of memory. If the tree is a
// command's, its exit will carry the notice.
func (s *Service) RecordOOMKill(tree, notice string) {
	if c, err := s.find(tree); err == nil {
		c.oomNotice.Store(&notice)
	}
}

// RecordDenial records why the gateway has denied a connection. The gateway cannot tell which command made the
// connection, so the reason goes to all of them, and each shows it only if it fails.
func (s *Service) RecordDenial(reason string) {
	for _, c := range s.allCommands() {
		c.lastDenial.Store(&reason)
	}
}

// SetPendingNotice sets a message for the next command or cell to show to the user.
func (s *Service) SetPendingNotice(notice string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pendingNotice = notice
}

// TakePendingNotice returns the message that SetPendingNotice has set, if any, and clears it.
func (s *Service) TakePendingNotice() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	notice := s.pendingNotice
	s.pendingNotice = ""
	return notice
}

// CountBusy counts the running commands that someone may be waiting for. That excludes resident commands. It also
// excludes a background command that listens on a port and has printed nothing since the last call, because that is an
// idle server, and a request to it will wake a paused sandbox.
func (s *Service) CountBusy() int {
	listeners := sync.OnceValue(process.TCPListeners)
	busy := 0
	for _, c := range s.allCommands() {
		if c.hasFinished() || c.info.GetResident() {
			continue
		}
		isIdleServer := c.info.GetBackground() && !c.checkForNewOutput() && c.tree.HasOpen(listeners())
		if !isIdleServer {
			busy++
		}
	}
	return busy
}

// ResidentPIDs returns the first process of each running resident command. A resident command, such as a coding agent,
// stays running between its caller's requests.
func (s *Service) ResidentPIDs() []int {
	var pids []int
	for _, c := range s.allCommands() {
		if !c.hasFinished() && c.info.GetResident() {
			pids = append(pids, c.tree.PID)
		}
	}
	return pids
}
