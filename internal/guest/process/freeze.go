package process

import (
	"context"
	"errors"
	"os"
	"strings"
	"time"
)

// Freeze stops the user's processes where they are. They cannot tell.
func (t *Table) Freeze(ctx context.Context) error {
	t.mu.Lock()
	if t.thawed == nil {
		t.thawed = make(chan struct{})
	}
	t.mu.Unlock()
	if err := os.WriteFile(t.dir+"/cgroup.freeze", []byte("1"), 0); err != nil {
		return err
	}
	// A process may be in a system call that takes its time. A checkpoint stops that one too.
	for deadline := time.Now().Add(2 * time.Second); time.Now().Before(deadline); time.Sleep(200 * time.Microsecond) {
		if events, err := os.ReadFile(t.dir + "/cgroup.events"); err != nil || ctx.Err() != nil || strings.Contains(string(events), "frozen 1") {
			return errors.Join(err, ctx.Err())
		}
	}
	return nil
}

// Thaw lets them go on.
func (t *Table) Thaw() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.thawed == nil {
		return nil
	}
	if err := os.WriteFile(t.dir+"/cgroup.freeze", []byte("0"), 0); err != nil {
		return err
	}
	close(t.thawed)
	t.thawed = nil
	return nil
}

// lockThawed is for a fork, which into a frozen cgroup would stop the agent too.
func (t *Table) lockThawed() {
	for t.mu.Lock(); t.thawed != nil; t.mu.Lock() {
		thawed := t.thawed
		t.mu.Unlock()
		<-thawed
	}
}
