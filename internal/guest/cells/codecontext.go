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

// codeContext is what the API calls a context: a queue of cells, and the kernel that runs them one at a time. It
// outlives its kernel, which is replaced whenever it dies.
type codeContext struct {
	service   *Service
	spec      *guestpb.ContextRequest
	language  language
	createdAt time.Time
	// kernel is nil while there is no kernel. It can be read without kernelMu, which is held for as long as a cell runs.
	kernel atomic.Pointer[kernel]

	// kernelMu is held while the kernel is being used or replaced. It is locked before mu and before Service.mu.
	kernelMu     sync.Mutex
	kernelStarts int

	mu sync.Mutex
	// queue has the running cell first, and then the cells that are waiting.
	queue []*cell
	// closed prevents any more kernels from being started.
	closed bool
}

// newCodeContext validates spec and fills in its defaults. It does not start a kernel.
func newCodeContext(service *Service, spec *guestpb.ContextRequest) (*codeContext, error) {
	spec.Language = cmp.Or(spec.GetLanguage(), "python")
	cc := &codeContext{service: service, spec: spec, language: lookupLanguage(spec.GetLanguage()), createdAt: time.Now()}
	environment, err := service.spawner.Resolve(cc.startRequest())
	if err != nil {
		return nil, err
	}
	spec.User = cmp.Or(spec.GetUser(), rpc.Sanitize(environment.User.Name))
	spec.Cwd = cmp.Or(spec.GetCwd(), rpc.Sanitize(environment.Cwd))
	return cc, nil
}

// startRequest returns the request that starts a kernel for this context, without an ID.
func (cc *codeContext) startRequest() *guestpb.StartRequest {
	return &guestpb.StartRequest{
		Argv: cc.language.argv,
		User: cc.spec.GetUser(),
		Cwd:  cc.spec.GetCwd(),
		Env:  cc.spec.GetEnv(),
	}
}

func (cc *codeContext) describe() *guestpb.Context {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	info := &guestpb.Context{
		Id:        cc.spec.GetId(),
		Name:      cc.spec.GetName(),
		Language:  cc.spec.GetLanguage(),
		User:      cc.spec.GetUser(),
		Cwd:       cc.spec.GetCwd(),
		Busy:      len(cc.queue) > 0,
		CreatedAt: timestamppb.New(cc.createdAt),
	}
	if k := cc.kernel.Load(); k != nil && !isClosed(k.dead) {
		info.Pid = int32(k.tree.PID)
		info.Cells = k.cellCount.Load()
	}
	return info
}

// enqueue adds a cell to the queue. A goroutine works through the queue for as long as it is not empty.
func (cc *codeContext) enqueue(c *cell) {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	cc.queue = append(cc.queue, c)
	if len(cc.queue) == 1 {
		go cc.runQueue(c)
	}
}

func (cc *codeContext) runQueue(current *cell) {
	for current != nil {
		cellErr := cc.runCell(current)
		// The cell leaves the queue first, so that whoever sees that it has finished finds the context no longer busy.
		next := cc.advanceQueue()
		current.finish(cellErr)
		current = next
	}
}

// advanceQueue removes the running cell from the queue, and returns the next cell or nil.
func (cc *codeContext) advanceQueue() *cell {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	cc.queue = cc.queue[1:]
	if len(cc.queue) == 0 {
		return nil
	}
	return cc.queue[0]
}

// cancel finishes a cell at once if it is still waiting, and interrupts it if it is running.
func (cc *codeContext) cancel(c *cell) {
	cc.mu.Lock()
	defer cc.mu.Unlock()
	if i := slices.Index(cc.queue, c); i > 0 {
		cc.queue = slices.Delete(cc.queue, i, i+1)
		c.finish(interruptedError())
	}
	c.interrupt()
}

// stop cancels the context's cells and kills its kernel. With permanent, no other kernel may start afterwards.
func (cc *codeContext) stop(permanent bool) {
	cc.mu.Lock()
	if permanent {
		cc.closed = true
	}
	queue := slices.Clone(cc.queue)
	cc.mu.Unlock()

	// The running cell is canceled last, so that no waiting cell starts in its place.
	for _, c := range slices.Backward(queue) {
		cc.cancel(c)
	}
	k := cc.kernel.Load()
	k.kill()
	if len(queue) > 0 {
		<-queue[0].done
	}

	cc.kernelMu.Lock()
	defer cc.kernelMu.Unlock()
	if permanent {
		// Another kernel may have been starting when the context was closed.
		k = cc.kernel.Load()
		k.kill()
	}
	cc.kernel.CompareAndSwap(k, nil)
}

// ensureKernel starts a kernel unless the context has one, and waits until it is ready.
func (cc *codeContext) ensureKernel(ctx context.Context) error {
	cc.kernelMu.Lock()
	defer cc.kernelMu.Unlock()
	environment, err := cc.service.spawner.Resolve(cc.startRequest())
	if err != nil {
		return err
	}
	if cc.kernel.Load() != nil {
		return nil
	}
	_, err = cc.startKernel(environment.Env, ctx.Done())
	return err
}

// startKernel starts a kernel, and waits until it is ready or abort is closed. The caller must hold kernelMu. If the
// context's very first kernel fails to start, the context is removed.
func (cc *codeContext) startKernel(env map[string]string, abort <-chan struct{}) (*kernel, error) {
	cc.mu.Lock()
	closed := cc.closed
	cc.mu.Unlock()
	if closed {
		return nil, errContextNotFound(cc.spec.GetId())
	}

	cc.kernelStarts++
	k, err := cc.spawnAndAwaitKernel(env, abort)
	if err == nil {
		return k, nil
	}

	cc.kernel.Store(nil)
	if cc.kernelStarts == 1 {
		cc.service.removeContext(cc)
	}
	return nil, errdefs.New(errdefs.KernelUnavailable,
		"the %s kernel cannot start: %s", cc.spec.GetLanguage(), rpc.Sanitize(err.Error())).
		WithHint("%s", cc.language.installHint)
}

func (cc *codeContext) spawnAndAwaitKernel(env map[string]string, abort <-chan struct{}) (*kernel, error) {
	req := cc.startRequest()
	req.Id = fmt.Sprint(cc.spec.GetId(), "-", cc.kernelStarts)
	k, err := spawnKernel(cc.service.spawner, req, cc.language)
	if err != nil {
		return nil, err
	}
	k.env = env
	k.hostname = cc.service.settings().GetHostname()

	// The kernel is stored before it is ready, so that stop can kill a kernel that hangs while starting.
	cc.kernel.Store(k)
	if err := k.awaitReady(abort); err != nil {
		k.kill()
		return nil, err
	}
	return k, nil
}
