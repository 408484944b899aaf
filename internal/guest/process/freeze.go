package process

import (
	"context"
	"os"
	"strings"
	"time"
)

const (
	freezeTimeout      = 2 * time.Second
	freezePollInterval = 200 * time.Microsecond
)

// Freeze suspends the user's processes with the cgroup freezer, which they cannot detect. They stay frozen until Thaw,
// even if Freeze returns an error.
func (t *Table) Freeze(ctx context.Context) error {
	t.mu.Lock()
	if t.thawed == nil {
		t.thawed = make(chan struct{})
	}
	t.mu.Unlock()
	if err := os.WriteFile(t.dir+"/cgroup.freeze", []byte("1"), 0); err != nil {
		return err
	}

	deadline := time.Now().Add(freezeTimeout)
	for time.Now().Before(deadline) {
		events, err := os.ReadFile(t.dir + "/cgroup.events")
		if err != nil {
			return err
		}
		if err := ctx.Err(); err != nil {
			return err
		}
		if strings.Contains(string(events), "frozen 1") {
			return nil
		}
		time.Sleep(freezePollInterval)
	}
	// Some process is still in a slow system call. That is not an error, since a checkpoint stops that process too.
	return nil
}

// Thaw resumes the user's processes. It does nothing if they are not frozen.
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

// lockWhenThawed waits until the processes are not frozen, and returns with t.mu locked. Forking into a frozen cgroup
// would block the guest agent too.
func (t *Table) lockWhenThawed() {
	t.mu.Lock()
	for t.thawed != nil {
		thawed := t.thawed
		t.mu.Unlock()
		<-thawed
		t.mu.Lock()
	}
}
