package lifecycle

import (
	"context"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/cluster"
	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// preemptRetryInterval is how often preempt asks the holder of a lock to abort.
const preemptRetryInterval = 10 * time.Millisecond

// operationLocks has the lock of each sandbox, which makes operations on it run one at a time in all replicas.
type operationLocks struct {
	replicas  *cluster.Group
	abortCall cluster.Call[abortRequest, struct{}]

	mu sync.Mutex
	// aborts cancels, by sandbox, the operation in this replica that holds the lock.
	aborts map[string]context.CancelCauseFunc
}

// abortRequest is a message between replicas, so its fields are never renamed.
type abortRequest struct {
	Sandbox string
	Cause   *errdefs.Error
}

func newOperationLocks(replicas *cluster.Group) *operationLocks {
	l := &operationLocks{replicas: replicas, aborts: map[string]context.CancelCauseFunc{}}
	l.abortCall = cluster.HandleAction(replicas, "abort", l.abortHere)
	return l
}

func lockName(id string) string { return "sandbox " + id }

// lock waits for a sandbox's lock. Until unlock, preempt calls abort.
func (l *operationLocks) lock(ctx context.Context, id string, abort context.CancelCauseFunc) (func(), error) {
	unlock, err := l.replicas.Lock(ctx, lockName(id))
	if err != nil {
		return nil, err
	}
	l.mu.Lock()
	l.aborts[id] = abort
	l.mu.Unlock()

	return func() {
		l.mu.Lock()
		delete(l.aborts, id)
		l.mu.Unlock()
		unlock()
	}, nil
}

// preempt takes a sandbox's lock for an action that cannot wait. The operation that holds it fails with cause.
func (l *operationLocks) preempt(ctx context.Context, id string, cause *errdefs.Error) (unlock func(), err error) {
	ctx = context.WithoutCancel(ctx)
	for {
		unlock, err = l.replicas.TryLock(ctx, lockName(id))
		if unlock != nil || err != nil {
			return unlock, err
		}
		// Errors are left to the next round. A replica that does not answer soon loses its locks anyway.
		if holder, held, _ := l.replicas.LockHolder(ctx, lockName(id)); held {
			_, _ = l.abortCall.On(ctx, holder, abortRequest{Sandbox: id, Cause: cause})
		}
		time.Sleep(preemptRetryInterval)
	}
}

func (l *operationLocks) abortHere(_ context.Context, request abortRequest) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if abort := l.aborts[request.Sandbox]; abort != nil {
		abort(request.Cause)
	}
	return nil
}
