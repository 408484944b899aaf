// Package commands runs the user's programs and keeps their output.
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
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Service implements guestpb.CommandServiceHandler.
type Service struct {
	table    *process.Table
	spool    *outputlog.Spool
	settings func() *guestpb.Settings

	// starting serialises starts, so that limits hold and an ID runs once.
	starting sync.Mutex

	mu       sync.Mutex
	commands []*command // oldest first
	// news is for the next command that starts.
	news string
}

// New returns a service with no commands.
func New(table *process.Table, output *outputlog.Spool, settings func() *guestpb.Settings) *Service {
	return &Service{table: table, spool: output, settings: settings}
}

func (s *Service) all() []*command {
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
		WithHint("list its commands with `paddock ps --all`; only the last %d that ended are kept", guestapi.MaxFinished)
}

// Start runs a command, unless one with its ID has been run.
func (s *Service) Start(_ context.Context, req *guestpb.StartRequest) (*guestpb.Command, error) {
	c, err := s.start(req)
	if err != nil {
		return nil, err
	}
	return c.describe(), nil
}

func (s *Service) start(req *guestpb.StartRequest) (*command, error) {
	s.starting.Lock()
	defer s.starting.Unlock()
	if c, err := s.find(req.GetId()); err == nil {
		return c, nil
	}
	settings := s.settings()
	if err := s.admit(req.GetBackground(), int(settings.GetMaxBackground())); err != nil {
		return nil, err
	}
	p, err := newPlan(req, settings)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	news := s.news
	s.mu.Unlock()
	c, err := start(req, p, s.table, s.spool.NewLog(), news)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	s.commands = append(s.commands, c)
	if s.news == news {
		s.news = ""
	}
	s.mu.Unlock()
	go s.Forget(guestapi.MaxFinished)
	return c, nil
}

func (s *Service) admit(background bool, maxBackground int) error {
	running := 0
	for _, c := range s.all() {
		if !c.ended() && c.info.GetBackground() == background {
			running++
		}
	}
	kind := "commands"
	limit := guestapi.MaxRunning
	if background {
		kind = "background commands"
		limit = maxBackground
	}
	if running >= limit {
		return errdefs.New(errdefs.LimitReached, "the sandbox already runs %d %s, which is its limit", running, kind).
			WithHint("wait for one to end, or stop one with `paddock kill`")
	}
	return nil
}

// Forget drops all but the last keep commands to end. One stays while it has a
// reader, or has left processes behind that the user may want to kill.
func (s *Service) Forget(keep int) {
	ended := slices.DeleteFunc(s.all(), func(c *command) bool { return !c.ended() })
	if len(ended) <= keep {
		return
	}
	slices.SortFunc(ended, func(a, b *command) int { return a.exit.GetAt().AsTime().Compare(b.exit.GetAt().AsTime()) })
	for _, c := range ended[:len(ended)-keep] {
		if c.log.InUse() || c.tree != nil && !c.tree.Release() {
			continue
		}
		c.log.Remove()
		s.mu.Lock()
		s.commands = slices.DeleteFunc(s.commands, func(other *command) bool { return other == c })
		s.mu.Unlock()
	}
}

// List describes the commands, oldest first.
func (s *Service) List(context.Context, *emptypb.Empty) (*guestpb.CommandList, error) {
	var list guestpb.CommandList
	for _, c := range s.all() {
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

// Signal signals a command's tree, which may outlive the command. After a kill
// it returns once the processes have gone.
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

func parseSignal(name string) (unix.Signal, error) {
	full := "SIG" + strings.TrimPrefix(strings.ToUpper(name), "SIG")
	for sig := unix.Signal(1); sig < 32; sig++ {
		if unix.SignalName(sig) == full || strconv.Itoa(int(sig)) == name {
			return sig, nil
		}
	}
	return 0, errdefs.New(errdefs.Invalid, "%q is not a signal", name).WithHint("use a name such as TERM, INT or KILL, or its number")
}

// Resize changes the size of a command's terminal.
func (s *Service) Resize(_ context.Context, req *guestpb.ResizeRequest) (*emptypb.Empty, error) {
	c, err := s.find(req.GetId())
	if err != nil {
		return nil, err
	}
	if !c.info.GetTerminal() {
		return nil, errdefs.New(errdefs.Invalid, "the command has no terminal").WithHint("start it with one")
	}
	if err := resize(c.input.file, req.GetSize()); err != nil {
		return nil, errEnded()
	}
	return &emptypb.Empty{}, nil
}

// OutOfMemory records that a process of the command is being killed for memory.
func (s *Service) OutOfMemory(id, notice string) {
	if c, err := s.find(id); err == nil {
		c.outOfMemory.Store(&notice)
	}
}

// Explain notes a refusal by the gateway, which cannot tell whose it was, on every running command.
func (s *Service) Explain(text string) {
	for _, c := range s.all() {
		c.refused.Store(&text)
	}
}

// Announce adds to the notice of the next command.
func (s *Service) Announce(news string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.news = news
}

// Live counts the commands that somebody may be waiting for. A background one that listens is a server, which a request
// will wake, unless it has printed something since the last count.
func (s *Service) Live() (n int) {
	listeners := sync.OnceValue(process.Listeners)
	for _, c := range s.all() {
		if c.ended() || c.info.GetResident() {
			continue
		}
		if !c.info.GetBackground() || c.hasPrinted() || !c.tree.Holds(listeners()) {
			n++
		}
	}
	return n
}

// Residents returns the first process of each command that only waits for its caller.
func (s *Service) Residents() (pids []int) {
	for _, c := range s.all() {
		if !c.ended() && c.info.GetResident() {
			pids = append(pids, c.tree.PID)
		}
	}
	return pids
}

func errEnded() error {
	return errdefs.New(errdefs.CommandEnded, "the command has ended or has closed its input").WithHint("read its result")
}
