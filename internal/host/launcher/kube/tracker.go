package kube

import (
	"context"
	"maps"
	"net"
	"sync"
	"time"

	core "k8s.io/api/core/v1"
)

// tracker remembers what this replica knows about each pod, and keeps that for a while after the pod is deleted.
// The zero tracker is ready to use, and is safe for concurrent use.
type tracker struct {
	mu   sync.Mutex
	pods map[string]*podRecord
}

type podRecord struct {
	// pod is the latest version from the watch, or nil if the watch has not reported the pod.
	pod *core.Pod
	// absentSince is when the watch reported the pod's deletion or, if pod is nil, when the record was created. It is
	// zero while the pod exists.
	absentSince time.Time
	// hasDeadline means that the pod may have been given a deadline.
	hasDeadline bool
	// lastContact is the time of the pod's last answer, or the time at which hasDeadline was set if that is later.
	// None of the pod's deadlines was counted from a later time.
	lastContact time.Time
	// removed means that this replica has called Remove. The watch only reports the deletion later.
	removed bool
	// conns are the open connections to the pod.
	conns map[net.Conn]struct{}
}

// recordLocked returns the record of a pod, and creates the record if there is none. The caller holds t.mu.
func (t *tracker) recordLocked(id string) *podRecord {
	if record := t.pods[id]; record != nil {
		return record
	}
	if t.pods == nil {
		t.pods = map[string]*podRecord{}
	}
	record := &podRecord{absentSince: time.Now(), conns: map[net.Conn]struct{}{}}
	t.pods[id] = record
	return record
}

// observe records a change that the watch has reported.
func (t *tracker) observe(p *core.Pod, deleted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	record := t.recordLocked(p.Name)

	// Unless the connections are closed here, a call to a dead node waits a quarter of an hour for TCP to give up.
	nodeLost := isReady(record.pod) && !isReady(p) && termination(p) == nil
	if deleted || nodeLost {
		for conn := range record.conns {
			// Close takes t.mu, and may block on the network.
			go conn.Close()
		}
	}

	record.pod = p
	record.absentSince = time.Time{}
	if deleted {
		record.absentSince = time.Now()
	}
}

// latest returns the last version of a pod that the watch has reported, or nil, and whether the pod has been deleted.
func (t *tracker) latest(id string) (p *core.Pod, deleted bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	record := t.recordLocked(id)
	return record.pod, record.pod != nil && !record.absentSince.IsZero()
}

func (t *tracker) markAnswered(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordLocked(id).lastContact = time.Now()
}

// markHasDeadline records that a pod may have a deadline. The first call counts as contact with the pod, because
// another replica may have extended the deadline just before.
func (t *tracker) markHasDeadline(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if record := t.recordLocked(id); !record.hasDeadline {
		record.hasDeadline = true
		record.lastContact = time.Now()
	}
}

func (t *tracker) contact(id string) (lastContact time.Time, hasDeadline bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	record := t.recordLocked(id)
	return record.lastContact, record.hasDeadline
}

func (t *tracker) markRemoved(id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordLocked(id).removed = true
}

func (t *tracker) wasRemoved(id string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.recordLocked(id).removed
}

func (t *tracker) addConn(id string, conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.recordLocked(id).conns[conn] = struct{}{}
}

func (t *tracker) removeConn(id string, conn net.Conn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.recordLocked(id).conns, conn)
}

// pruneLoop periodically drops the records of pods that have been absent for longer than retention, until ctx is
// canceled.
func (t *tracker) pruneLoop(ctx context.Context, retention time.Duration) {
	ticker := time.NewTicker(time.Minute)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			t.prune(retention)
		case <-ctx.Done():
			return
		}
	}
}

func (t *tracker) prune(retention time.Duration) {
	t.mu.Lock()
	defer t.mu.Unlock()
	maps.DeleteFunc(t.pods, func(_ string, record *podRecord) bool {
		return !record.absentSince.IsZero() && time.Since(record.absentSince) > retention
	})
}
