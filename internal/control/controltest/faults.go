package controltest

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

// A Step is something that the server does outside itself, at which a fault can be injected.
type Step string

// The steps. Those in the database cover the queries of the sandbox, snapshot and volume services.
const (
	Commit       Step = "commit"
	ReadSandbox  Step = "read sandbox"
	ReadSnapshot Step = "read snapshot"
	ReadJobs     Step = "read jobs"

	PutPack  Step = "put pack"
	ReadPack Step = "read pack"

	Launch       Step = "launch"
	StartGuest   Step = "start"
	WriteFiles   Step = "write files"
	Claim        Step = "claim"
	Reconfigure  Step = "reconfigure"
	Capture      Step = "capture"
	Thaw         Step = "thaw"
	StopRunner   Step = "stop runner"
	RemoveRunner Step = "remove runner"
	// GuestCall is any call about commands, files or cells that does not stream. Its fault breaks the connection.
	GuestCall Step = "guest call"
)

// A Fault is what goes wrong at a step.
type Fault string

// The faults.
const (
	// Refused fails the step, which has no effect.
	Refused Fault = "refused"
	// AnswerLost lets the step take effect, and then reports a failure.
	AnswerLost Fault = "answer lost"
	// ServerKilled lets the step take effect, and then kills the server. Every step is refused until Plane.Restart.
	ServerKilled Fault = "server killed"
)

// ErrInjected is the error of a failed step, outside the database.
var ErrInjected = errors.New("an injected fault")

var (
	errDatabaseDown  = errdefs.New(errdefs.Unavailable, "the database is unavailable")
	errCommitUnknown = errors.Join(errDatabaseDown, database.ErrCommitUnknown)
)

// Faults makes steps fail. It has one plan at a time, which a new plan or a restart of the server replaces.
type Faults struct {
	mu sync.Mutex
	// plan returns the fault for a step, or "" to let the step succeed.
	plan     func(Step) Fault
	injected string
	killed   bool
	// cancel stops the server that is running.
	cancel context.CancelFunc
}

// FailNext injects a fault the next time that the server takes a step.
func (f *Faults) FailNext(step Step, fault Fault) {
	done := false
	f.arm(func(next Step) Fault {
		if done || next != step {
			return ""
		}
		done = true
		return fault
	})
}

// FailNth injects a fault at the nth step of any kind from now, counted from 0.
func (f *Faults) FailNth(n int, fault Fault) {
	taken := -1
	f.arm(func(Step) Fault {
		taken++
		if taken != n {
			return ""
		}
		return fault
	})
}

// Before calls a function the next time that the server is about to take a step, and injects no fault.
func (f *Faults) Before(step Step, call func()) {
	once := sync.OnceFunc(call)
	f.arm(func(next Step) Fault {
		if next == step {
			once()
		}
		return ""
	})
}

// FailAlways refuses a step every time, until Disarm.
func (f *Faults) FailAlways(step Step) {
	f.arm(func(next Step) Fault {
		if next != step {
			return ""
		}
		return Refused
	})
}

// Disarm drops the plan. It describes the last fault that the plan injected, or returns "" if there was none.
func (f *Faults) Disarm() string {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.plan = nil
	return f.injected
}

// Killed reports whether a fault has killed the server.
func (f *Faults) Killed() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.killed
}

func (f *Faults) arm(plan func(Step) Fault) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.plan = plan
	f.injected = ""
}

// attach resets the faults for a new server, which cancel stops.
func (f *Faults) attach(cancel context.CancelFunc) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.plan = nil
	f.killed = false
	f.cancel = cancel
}

func (f *Faults) stopServer() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.cancel()
}

func (f *Faults) next(step Step) Fault {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.killed {
		return Refused
	}
	if f.plan == nil {
		return ""
	}
	fault := f.plan(step)
	if fault != "" {
		f.injected = fmt.Sprintf("%s at %s", fault, step)
		f.killed = fault == ServerKilled
	}
	return fault
}

// run takes a step. It returns refusal instead of running the action, or lost after running it, if the plan says so.
func (f *Faults) run(step Step, refusal, lost error, action func() error) error {
	fault := f.next(step)
	if fault == Refused {
		return refusal
	}
	err := action()
	if fault == ServerKilled {
		f.stopServer()
	}
	if fault != "" && err == nil {
		return lost
	}
	return err
}

// faultyDB is the real database, with faults.
type faultyDB struct {
	*database.DB

	faults *Faults
}

func (db faultyDB) Commit(ctx context.Context, changes database.ChangeSet) error {
	return db.faults.run(Commit, errDatabaseDown, errCommitUnknown, func() error { return db.DB.Commit(ctx, changes) })
}

func (db faultyDB) Sandbox(ctx context.Context, team, id string) (*sandbox.Sandbox, error) {
	return read(db.faults, ReadSandbox, func() (*sandbox.Sandbox, error) { return db.DB.Sandbox(ctx, team, id) })
}

func (db faultyDB) Snapshot(ctx context.Context, team, ref string) (*sandbox.Snapshot, error) {
	return read(db.faults, ReadSnapshot, func() (*sandbox.Snapshot, error) { return db.DB.Snapshot(ctx, team, ref) })
}

func (db faultyDB) HasActiveJob(ctx context.Context, id string) (bool, error) {
	return read(db.faults, ReadJobs, func() (bool, error) { return db.DB.HasActiveJob(ctx, id) })
}

// read runs a query as a step. A fault hides the query's result.
func read[T any](faults *Faults, step Step, query func() (T, error)) (T, error) {
	var result, nothing T
	err := faults.run(step, errDatabaseDown, errDatabaseDown, func() (err error) {
		result, err = query()
		return err
	})
	if errors.Is(err, errDatabaseDown) {
		return nothing, err
	}
	return result, err
}

// faultyBucket is a real bucket, with faults.
type faultyBucket struct {
	blob.Bucket

	faults *Faults
}

func (b faultyBucket) Put(ctx context.Context, name string, content []byte) error {
	return b.faults.run(PutPack, ErrInjected, ErrInjected, func() error { return b.Bucket.Put(ctx, name, content) })
}

func (b faultyBucket) Read(ctx context.Context, name string, offset int64, into []byte) error {
	return b.faults.run(ReadPack, ErrInjected, ErrInjected, func() error { return b.Bucket.Read(ctx, name, offset, into) })
}
