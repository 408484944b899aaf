package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/blob"
	"github.com/paddock-run/paddock/internal/storage/database"
)

// faultKind is what goes wrong at a step.
type faultKind string

const (
	// refused fails the step, which has no effect.
	refused faultKind = "refused"
	// answerLost lets the step take effect, and then reports a failure.
	answerLost faultKind = "answer lost"
	// serverKilled lets the step take effect, and is the last thing that the server does.
	serverKilled faultKind = "server killed"
)

var faultKinds = []faultKind{refused, answerLost, serverKilled}

// injector counts the steps that a server takes in the database, the bucket and the runners, and fails one of them.
type injector struct {
	mu sync.Mutex
	// plan is asked about each step until it has returned a kind.
	plan func(step string) faultKind
	// injected describes the fault, once there has been one.
	injected string
	dead     bool
	// kill stops the server.
	kill func()
}

// failNth plans a fault at the nth step from now, counted from 0.
func (in *injector) failNth(n int, kind faultKind) {
	in.arm(func(string) faultKind {
		n--
		if n < 0 {
			return kind
		}
		return ""
	})
}

// failNext plans a fault at the next step of a name.
func (in *injector) failNext(name string, kind faultKind) {
	in.arm(func(step string) faultKind {
		if step == name {
			return kind
		}
		return ""
	})
}

func (in *injector) arm(plan func(step string) faultKind) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.plan = plan
	in.injected = ""
}

// disarm describes the fault that was injected, or returns "" if its step never came.
func (in *injector) disarm() string {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.plan = nil
	return in.injected
}

func (in *injector) isDead() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.dead
}

func (in *injector) next(step string) faultKind {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.dead {
		return refused
	}
	if in.plan == nil {
		return ""
	}
	kind := in.plan(step)
	if kind != "" {
		in.plan = nil
		in.injected = fmt.Sprintf("%s at %s", kind, step)
		in.dead = kind == serverKilled
	}
	return kind
}

// step runs action, unless the step is refused. failure is what the caller then sees, and lost if the action has run.
func (in *injector) step(name string, failure, lost error, action func() error) error {
	kind := in.next(name)
	if kind == refused {
		return failure
	}
	err := action()
	if kind == serverKilled {
		in.kill()
	}
	if kind != "" && err == nil {
		return lost
	}
	return err
}

var (
	errDatabaseAway = errdefs.New(errdefs.Unavailable, "the database is away")
	errCommitUnsure = errors.Join(errDatabaseAway, database.ErrCommitUnknown)
	errBroken       = errors.New("an injected fault")
)

// faultyStore is the real database behind an injector.
type faultyStore struct {
	*database.DB

	faults *injector
}

func read[T any](s faultyStore, name string, query func() (T, error)) (result T, err error) {
	err = s.faults.step(name, errDatabaseAway, errDatabaseAway, func() (err error) {
		result, err = query()
		return err
	})
	if errors.Is(err, errDatabaseAway) {
		var nothing T
		return nothing, err
	}
	return result, err
}

func (s faultyStore) Commit(ctx context.Context, w database.ChangeSet) error {
	return s.faults.step("commit", errDatabaseAway, errCommitUnsure, func() error { return s.DB.Commit(ctx, w) })
}

func (s faultyStore) Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	return read(s, "read sandbox", func() (*sandbox.Sandbox, error) { return s.DB.Sandbox(ctx, team, id) })
}

func (s faultyStore) Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	return read(s, "read snapshot", func() (*sandbox.Snapshot, error) { return s.DB.Snapshot(ctx, team, ref) })
}

func (s faultyStore) HasActiveJob(ctx context.Context, id string) (bool, error) {
	return read(s, "read jobs", func() (bool, error) { return s.DB.HasActiveJob(ctx, id) })
}

// faultyBucket is a real folder behind an injector.
type faultyBucket struct {
	blob.Bucket

	faults *injector
}

func (b faultyBucket) Put(ctx context.Context, name string, content []byte) error {
	return b.faults.step("put pack", errBroken, errBroken, func() error { return b.Bucket.Put(ctx, name, content) })
}

func (b faultyBucket) Read(ctx context.Context, name string, offset int64, into []byte) error {
	return b.faults.step("read pack", errBroken, errBroken, func() error { return b.Bucket.Read(ctx, name, offset, into) })
}
