package cells

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// patience has the waits after each interrupt, since a kernel that has only just been given its cell misses one. After the last it is killed.
var patience = []time.Duration{2 * time.Second, 3 * time.Second, 5 * time.Second}

// session is a context, by a name that Go has left free.
type session struct {
	service   *Service
	spec      *guestpb.ContextRequest
	language  language
	createdAt time.Time
	kernel    atomic.Pointer[kernel]

	// turn is held by whoever uses or replaces the kernel, and guards starts.
	turn   sync.Mutex
	starts int

	mu sync.Mutex
	// queue has the running cell first.
	queue  []*cell
	closed bool
}

func newSession(s *Service, spec *guestpb.ContextRequest) (*session, error) {
	spec.Language = cmp.Or(spec.GetLanguage(), "python")
	c := &session{service: s, spec: spec, language: languageOf(spec.GetLanguage()), createdAt: time.Now()}
	place, err := s.starter.Resolve(c.request())
	if err != nil {
		return nil, err
	}
	spec.User, spec.Cwd = cmp.Or(spec.GetUser(), rpc.Sanitize(place.User.Name)), cmp.Or(spec.GetCwd(), rpc.Sanitize(place.Cwd))
	return c, nil
}

func (c *session) request() *guestpb.StartRequest {
	return &guestpb.StartRequest{Argv: c.language.argv, User: c.spec.GetUser(), Cwd: c.spec.GetCwd(), Env: c.spec.GetEnv()}
}

func (c *session) describe() *guestpb.Context {
	c.mu.Lock()
	defer c.mu.Unlock()
	info := &guestpb.Context{
		Id: c.spec.GetId(), Name: c.spec.GetName(), Language: c.spec.GetLanguage(), User: c.spec.GetUser(), Cwd: c.spec.GetCwd(),
		Busy: len(c.queue) > 0, CreatedAt: timestamppb.New(c.createdAt),
	}
	if k := c.kernel.Load(); k != nil && !closed(k.dead) {
		info.Pid = int32(k.tree.PID)
		info.Cells = k.cells.Load()
	}
	return info
}

func (c *session) enqueue(next *cell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.queue = append(c.queue, next)
	if len(c.queue) == 1 {
		go c.work(next)
	}
}

func (c *session) work(next *cell) {
	for next != nil {
		current := next
		failure := c.run(current)
		c.mu.Lock()
		c.queue = c.queue[1:]
		next = nil
		if len(c.queue) > 0 {
			next = c.queue[0]
		}
		c.mu.Unlock()
		current.finish(failure)
	}
}

func errInterrupted() *guestpb.CellError {
	return &guestpb.CellError{Name: "Interrupted", Message: "the cell was interrupted"}
}

// cancel ends a cell that waits, and interrupts one that runs.
func (c *session) cancel(target *cell) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if i := slices.Index(c.queue, target); i > 0 {
		c.queue = slices.Delete(c.queue, i, i+1)
		target.finish(errInterrupted())
	}
	target.interrupt()
}

// reset ends the cells and the kernel, and with final lets no other start.
func (c *session) reset(final bool) {
	c.mu.Lock()
	c.closed = c.closed || final
	queue := slices.Clone(c.queue)
	c.mu.Unlock()
	for _, waiting := range slices.Backward(queue) {
		c.cancel(waiting)
	}
	k := c.kernel.Load()
	k.kill()
	if len(queue) > 0 {
		<-queue[0].done
	}
	c.turn.Lock()
	defer c.turn.Unlock()
	if final {
		k = c.kernel.Load()
		k.kill()
	}
	c.kernel.CompareAndSwap(k, nil)
}

// prepare returns when there is a kernel.
func (c *session) prepare(ctx context.Context) error {
	c.turn.Lock()
	defer c.turn.Unlock()
	place, err := c.service.starter.Resolve(c.request())
	if err == nil && c.kernel.Load() == nil {
		_, err = c.start(place.Env, ctx.Done())
	}
	return err
}

// start is called with the turn. A context whose first kernel does not start is forgotten.
func (c *session) start(env map[string]string, stop <-chan struct{}) (*kernel, error) {
	c.mu.Lock()
	gone := c.closed
	c.mu.Unlock()
	if gone {
		return nil, errNoContext(c.spec.GetId())
	}
	c.starts++
	req := c.request()
	req.Id = fmt.Sprint(c.spec.GetId(), "-", c.starts)
	k, err := startKernel(c.service.starter, req, c.language)
	if err == nil {
		k.env = env
		k.host = c.service.settings().GetHostname()
		c.kernel.Store(k)
		err = k.awaitReady(stop)
	}
	if err == nil {
		return k, nil
	}
	k.kill()
	c.kernel.Store(nil)
	if c.starts == 1 {
		c.service.drop(c)
	}
	return nil, errdefs.New(errdefs.KernelUnavailable, "the %s kernel cannot start: %s", c.spec.GetLanguage(), rpc.Sanitize(err.Error())).WithHint("%s", c.language.needs)
}

// provide returns a kernel for a cell, and tells it of one that has died.
func (c *session) provide(current *cell, env map[string]string) (*kernel, error) {
	k := c.kernel.Load()
	switch {
	case k == nil:
	case closed(k.dead):
		current.update(func(info *guestpb.Cell) { info.Restarted = true })
		current.note("since the last cell " + k.epitaph() + "; this one ran in a new kernel, with none of the earlier state")
	case k.cells.Load() == 0 && k.startedOtherwise(env): // a template's warm one, which has nothing to lose
	default:
		return k, nil
	}
	k.kill()
	return c.start(env, current.stop)
}

func (c *session) run(current *cell) *guestpb.CellError {
	c.turn.Lock()
	defer c.turn.Unlock()
	current.note(c.service.starter.News())
	// The folder is the kernel's own affair once it runs, and may be gone.
	place, err := c.service.starter.Resolve(&guestpb.StartRequest{Argv: c.language.argv, User: c.spec.GetUser(), Cwd: "/", Env: c.spec.GetEnv()})
	var k *kernel
	if err == nil {
		k, err = c.provide(current, place.Env)
	}
	if closed(current.stop) {
		return errInterrupted()
	} else if err != nil {
		return &guestpb.CellError{Name: "KernelUnavailable", Message: rpc.Sanitize(err.Error())}
	}
	if !current.req.GetWarm() {
		k.cells.Add(1)
	}
	current.update(func(info *guestpb.Cell) {
		info.Count = k.cells.Load()
		info.StartedAt = timestamppb.Now()
	})
	if timeout := current.req.GetTimeout().AsDuration(); timeout > 0 {
		defer time.AfterFunc(timeout, func() {
			current.update(func(info *guestpb.Cell) { info.TimedOut = info.GetEndedAt() == nil })
			current.interrupt()
		}).Stop()
	}
	return c.conclude(current, k, k.execute(current, place.Env, c.service.settings().GetHostname()))
}

// conclude words the end of a cell. end is nil if the kernel has died.
func (c *session) conclude(current *cell, k *kernel, end *message) (failure *guestpb.CellError) {
	status := end.status()
	if end == nil {
		c.kernel.Store(nil)
		failure = &guestpb.CellError{Name: "KernelDied", Message: k.epitaph()}
		if c.language.shell && k.status.Exited() {
			status = new(int32(k.status.ExitStatus()))
			failure = nil
		}
		current.note(k.epitaph() + "; the next cell gets a new one, with none of the earlier state")
	} else if e := end.Error; e != nil {
		failure = &guestpb.CellError{Name: rpc.Sanitize(e.Name), Message: clip(e.Message), Traceback: clip(e.Traceback)}
	}
	if status != nil && *status != 0 {
		failure = &guestpb.CellError{Name: "ExitStatus", Message: fmt.Sprint("the last command ended with status ", *status)}
	}
	if notice := k.outOfMemory.Swap(nil); notice != nil {
		current.note(*notice)
	}
	current.update(func(info *guestpb.Cell) {
		info.ExitCode, info.Restarted = status, info.GetRestarted() || end == nil
		info.TimedOut = info.GetTimedOut() && failure != nil
		switch {
		case info.GetTimedOut():
			failure.Name = "Timeout"
			failure.Message = "the cell was interrupted at its timeout of " + current.req.GetTimeout().AsDuration().String()
		case failure != nil && closed(current.stop):
			failure.Name = errInterrupted().GetName()
			failure.Message = errInterrupted().GetMessage()
		}
	})
	return failure
}

// clip keeps both ends of a long text, since each language has the cause at another.
func clip(text string) string {
	const half = 32 << 10
	if len(text) > 2*half {
		text = text[:half] + "\n…\n" + text[len(text)-half:]
	}
	return string([]rune(text))
}
