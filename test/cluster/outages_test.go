//go:build slow

package cluster

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	core "k8s.io/api/core/v1"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// outage is the minimum time for which the database or the bucket is unavailable. It first hangs, and then is down.
const outage = 30 * time.Second

func requireRefusal(t *testing.T, code, detail string, err error) {
	t.Helper()
	var refusal *paddock.Error
	require.ErrorAs(t, err, &refusal)
	require.Equal(t, []any{http.StatusServiceUnavailable, code}, []any{refusal.Status, refusal.Code}, refusal.Error())
	require.Contains(t, refusal.Detail, detail)
	require.NotEmpty(t, refusal.Hint)
}

// containers returns the replicas' container IDs, which change if a replica is restarted or replaced.
func containers(replicas []core.Pod) (ids []string) {
	for _, p := range replicas {
		ids = append(ids, p.Status.ContainerStatuses[0].ContainerID)
	}
	return ids
}

func testDatabaseOutage(t *testing.T, s *site) {
	b, caller := s.createCalling(t)
	replicas := s.replicas(t)
	noRetries := s.clientOf(t, s.URL, -1)
	var refusals int
	refused := func() {
		refusals += 2
		requireRefusal(t, "unavailable", "database", errOf(noRetries.Create(t.Context(), paddock.CreateRequest{})))
		requireRefusal(t, "unavailable", "database", errOf(noRetries.Sandbox(b.ID).Info(t.Context())))
	}

	began := time.Now()
	over := time.After(outage)
	require.NoError(t, s.Postgres.Freeze())
	start := undoOnce(t, func() {
		s.Postgres.Stop()
		require.NoError(t, s.Postgres.Start())
	})
	refused()
	s.Postgres.Stop()
	refused()
	<-over
	b.awaitCalls()
	refused()

	start()
	b.add(1, 2)
	b.requireUndisturbed()
	b.sh("touch /tmp/stop")
	require.NoError(t, errOf(caller.Wait(t.Context())))
	s.Await(t, "all that it did meanwhile to be on record", func() bool {
		return len(b.events("net.request")) >= len(b.calls())
	})
	require.Len(t, b.events("net.request"), len(b.calls()))
	s.Await(t, "the refused calls to be on record", func() bool {
		filter := paddock.AuditFilter{Types: []string{"api.request"}, Outcome: "failed", Since: began}
		failed, err := s.client.ListAudit(t.Context(), filter)
		require.NoError(t, err)
		return len(failed) >= refusals
	})
	for _, replica := range replicas {
		require.Equal(t, "new", s.createOn(t, s.direct(t, replica, time.Minute), paddock.CreateRequest{}).sh("echo new"))
	}
	require.Equal(t, containers(replicas), containers(s.replicas(t)))
}

func testStorageOutage(t *testing.T, s *site) {
	b, _ := s.createCalling(t)
	paused := s.create(t, paddock.CreateRequest{}).startCounter()
	paused.pause()
	replicas := s.replicas(t)

	over := time.After(outage)
	s.S3.Freeze()
	start := undoOnce(t, func() {
		s.S3.Stop()
		s.S3.Start()
	})
	// A call that is waiting for storage must not block commands.
	waiting := make(chan error, 1)
	go func() { waiting <- errOf(paused.Resume(t.Context(), paddock.ResumeRequest{})) }()
	b.add(1, 2)
	b.awaitCalls()
	s.S3.Stop()
	requireRefusal(t, "storage_unavailable", "storage", <-waiting)
	requireRefusal(t, "storage_unavailable", "storage", errOf(b.Snapshot(t.Context(), paddock.SnapshotRequest{})))
	requireRefusal(t, "storage_unavailable", "storage", errOf(b.Pause(t.Context())))
	<-over
	b.add(1, 3)
	b.awaitCalls()

	start()
	s.Await(t, "a snapshot to be stored", func() bool {
		return errOf(b.Snapshot(t.Context(), paddock.SnapshotRequest{})) == nil
	})
	b.add(1, 4)
	require.Nil(t, b.info().Recovery)
	paused.add(1, 2)
	require.Nil(t, paused.info().Recovery)
	require.Equal(t, containers(replicas), containers(s.replicas(t)))
}

// requireIntact checks the stored data and verifies the audit log.
func (s *site) requireIntact(t *testing.T) {
	t.Helper()
	report, err := s.client.CheckStorage(t.Context(), false)
	require.NoError(t, err)
	require.Empty(t, report.Problems)
	verdict, err := s.client.VerifyAudit(t.Context(), "", paddock.VerifyRequest{})
	require.NoError(t, err)
	require.True(t, verdict.Verified, verdict.Error)
}

// testRecords checks the storage, audit log, pods and logs that the earlier parts left behind.
func testRecords(t *testing.T, s *site) {
	s.requireIntact(t)
	s.Await(t, "no pod to be left but the pools'", func() bool { return s.warmPods(t) == len(s.pods(t, "sandbox")) })
	require.NotRegexp(t, `(?m)panic|fatal error:`, s.PodLogs())
}
