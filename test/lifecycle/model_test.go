package lifecycle

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/database"
)

var (
	seeds = flag.Int("seeds", 4, "how many random lives the model test runs")
	moves = flag.Int("moves", 120, "how many moves each life has")
)

// shortMoves is the length of the one life that a short run plays.
const shortMoves = 12

// snapshotLag is how long a write may take to be in a snapshot, even if a fault hits the first try.
const snapshotLag = 3 * time.Minute

// sandboxHistory is what the model knows of one sandbox.
type sandboxHistory struct {
	lineage string
	// files has each content that the sandbox's file has had, oldest first.
	files []fileVersion
}

type fileVersion struct {
	since time.Time
	file  string
}

// promise is a snapshot that the user was given, and so may want back.
type promise struct {
	content

	id string
	// owner is the sandbox that it is promised to, at givenAt. A snapshot that the user asked for has no owner,
	// and is kept until it is deleted.
	owner   string
	givenAt time.Time
	// forever means that the snapshot is kept for as long as the owner exists.
	forever    bool
	lineage    string
	withVolume bool
}

// model makes random moves as a user, and checks that the server keeps its promises to that user.
type model struct {
	*world

	random    *rand.Rand
	states    map[string]state
	histories map[string]*sandboxHistory
	promises  []promise
	quota     int
	retention time.Duration
	// horizon is the oldest time to which a rewind must be possible. Lowering the retention moves it for good.
	horizon time.Time
	// counts has the number of moves and checks of each kind, to show that the run was not an empty one.
	counts map[string]int
}

func newModel(w *world, seed int) *model {
	return &model{
		world:     w,
		random:    rand.New(rand.NewPCG(uint64(seed), 0)),
		retention: retention,
		states:    map[string]state{},
		histories: map[string]*sandboxHistory{},
		counts:    map[string]int{},
	}
}

// play makes some moves, checks the history that they leave, and deletes everything.
func (m *model) play(moves int) {
	for range moves {
		m.move()
	}
	m.checkHistory()
	m.deleteEverything()
}

func TestRandomLivesKeepEveryPromise(t *testing.T) {
	if testing.Short() {
		simulate(t, func(t *testing.T, w *world) {
			m := newModel(w, 0)
			m.play(shortMoves)
			require.Positive(t, m.counts["point in time"])
		})
		return
	}
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(t *testing.T, w *world) {
				m := newModel(w, seed)
				began := time.Now()
				m.play(*moves)
				t.Log(time.Since(began), m.counts)
				require.Greater(t, time.Since(began), 2*retention)
				for _, kind := range []string{"fault", "failure", "point in time", "promise"} {
					require.Positive(t, m.counts[kind], kind)
				}
			})
		})
	}
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (m *model) move() {
	if len(m.states) == 0 {
		m.createOne("")
		return
	}
	// The sandboxes are sorted by age, since IDs are random and would make the moves of a seed differ from run to run.
	ids := slices.SortedFunc(maps.Keys(m.states), func(a, b string) int {
		return m.histories[a].files[0].since.Compare(m.histories[b].files[0].since)
	})
	pick(m.random,
		m.writeTo, m.writeTo, m.writeTo, m.writeTo, m.wait, m.wait, m.wait, m.rewindOne, m.rewindOne, m.rewindOne,
		m.createOne, m.pauseOne, m.pauseOne, m.resumeOne, m.forkOne, m.forkOne, m.snapshotOne, m.deleteOne, m.deleteOne,
		m.crash, m.changeQuota, m.changeRetention,
	)(pick(m.random, ids...))
}

// try makes an operation, half of the time with a fault, and reports whether it succeeded.
// starts is how many more sandboxes would run afterwards.
func (m *model) try(op operation, starts int) bool {
	m.t.Helper()
	room := maxSandboxes
	if m.quota > 0 {
		room = min(room, m.quota)
	}
	for _, s := range m.states {
		if s.state == sandbox.Running {
			room--
		}
	}
	// No fault is injected while the team is over its quota. A sandbox whose runner died could then not come back,
	// and the operation would not be to blame.
	if room >= 0 && m.random.IntN(2) == 0 {
		m.Faults.FailNth(m.random.IntN(25), pick(m.random, allFaults...))
	}
	result := m.attempt(op, m.states)
	switch {
	case starts > 0 && starts > room:
		require.Error(m.t, result.err, "%s went past the quota", op.name)
	case result.fault == "":
		require.NoError(m.t, result.err, op.name)
	}
	if result.fault != "" {
		m.counts["fault"]++
	}
	if result.err != nil {
		m.counts["failure"]++
	}
	m.recordStates(result.after)
	return result.err == nil
}

// recordStates adds the states that have just been checked to the model.
func (m *model) recordStates(states map[string]state) {
	m.states = states
	maps.DeleteFunc(m.histories, func(id string, _ *sandboxHistory) bool {
		_, exists := states[id]
		return !exists
	})
	for id, s := range states {
		box := m.record(id)
		history := m.histories[id]
		if history == nil {
			// Children of one fork are told apart by the order in which the model first sees them.
			since := box.CreatedAt.Add(time.Duration(len(m.histories)))
			history = &sandboxHistory{lineage: box.Lineage, files: []fileVersion{{since: since, file: s.file}}}
			m.histories[id] = history
			if box.Origin != "" {
				m.addPromise(promise{id: box.Origin, owner: id, forever: true}, s.file)
			}
		}
		if history.files[len(history.files)-1].file != s.file {
			history.files = append(history.files, fileVersion{since: box.Rewind.At, file: s.file})
		}
	}
}

// addPromise records a snapshot that the user has been given, and checks that it has the expected file.
func (m *model) addPromise(p promise, file string) {
	m.t.Helper()
	snap, err := m.DB.Snapshot(m.t.Context(), m.Caller.Team, p.id)
	require.NoError(m.t, err)
	p.content = m.contentOf(p.id)
	require.Equal(m.t, file, p.file)
	p.lineage = snap.Lineage
	p.withVolume = len(snap.Layout) > 0
	p.givenAt = time.Now().Add(-snapshotLag)
	m.promises = append(m.promises, p)
}

// livePromises lists the snapshots that must still exist.
func (m *model) livePromises() []promise {
	if oldest := time.Now().Add(-m.retention); oldest.After(m.horizon) {
		m.horizon = oldest
	}
	m.promises = slices.DeleteFunc(m.promises, func(p promise) bool {
		return p.owner != "" && (m.histories[p.owner] == nil || !p.forever && p.givenAt.Before(m.horizon))
	})
	return slices.Clone(m.promises)
}

// startsToRun returns how many more sandboxes run once a sandbox has been resumed: 0 or 1.
func (m *model) startsToRun(id string) int {
	if m.states[id].state == sandbox.Running {
		return 0
	}
	return 1
}

func (m *model) createOne(string) {
	req := lifecycle.Request{Idle: neverIdle}
	var initial content
	requested := slices.DeleteFunc(m.livePromises(), func(p promise) bool { return p.owner != "" })
	if len(requested) > 0 && m.random.IntN(2) == 0 {
		from := pick(m.random, requested...)
		req.From = from.id
		initial = from.content
		if from.withVolume {
			req.Mounts = m.newVolume()
		}
	} else if m.random.IntN(3) == 0 {
		req.Mounts = m.newVolume()
	}
	m.try(m.creating(req, initial), 1)
}

func (m *model) writeTo(id string) {
	if m.startsToRun(id) > 0 && !m.try(m.resuming(id, m.states[id].content), 1) {
		return
	}
	written := m.write(id)
	m.states[id] = running(written)
	m.histories[id].files = append(m.histories[id].files, fileVersion{since: time.Now(), file: written.file})
}

func (m *model) pauseOne(id string) { m.try(m.pausing(id, m.states[id].content), 0) }

func (m *model) resumeOne(id string) { m.try(m.resuming(id, m.states[id].content), m.startsToRun(id)) }

func (m *model) deleteOne(id string) { m.try(m.deleting(id), 0) }

func (m *model) forkOne(id string) {
	count := 1 + m.random.IntN(2)
	m.try(m.forking(id, count, m.states[id].content), count)
}

func (m *model) snapshotOne(id string) {
	filesOnly := m.random.IntN(2) == 0
	current := m.states[id].content
	var taken string
	if !m.try(m.snapshotting(id, filesOnly, &taken), 0) {
		return
	}
	m.addPromise(promise{id: taken}, current.file)
	if !filesOnly {
		require.Equal(m.t, current, m.contentOf(taken))
	}
}

func (m *model) rewindOne(id string) {
	choices := slices.DeleteFunc(m.livePromises(), func(p promise) bool { return p.lineage != m.histories[id].lineage })
	if len(choices) == 0 {
		m.snapshotOne(id)
		return
	}
	to := pick(m.random, choices...)
	present := m.states[id].content
	if !m.try(m.rewinding(id, to.id, to.content), m.startsToRun(id)) {
		return
	}
	if undo := m.record(id).Undo; undo != "" {
		m.addPromise(promise{id: undo, owner: id}, present.file)
		require.Equal(m.t, present, m.contentOf(undo))
	}
}

// crash kills a runner once its writes have had time to be saved. The sandbox comes back with its files.
func (m *model) crash(id string) {
	if m.states[id].state != sandbox.Running {
		return
	}
	time.Sleep(snapshotLag)
	m.Host.Runner(m.record(id).Runner).Kill()
	m.quiesce()
	after := m.observe()
	require.Equal(m.t, m.states[id].file, after[id].file)
	m.states[id] = after[id]
	require.Equal(m.t, m.states, after)
}

func (m *model) changeQuota(string) {
	m.quota = pick(m.random, 0, 0, 1, 2, 4)
	m.setQuota(m.quota)
}

func (m *model) changeRetention(string) {
	m.livePromises() // moves the horizon under the old retention
	m.retention = pick(m.random, retention, 2*day, 30*day)
	m.updateTeam(func(settings *apikey.Settings) { settings.Retention = m.retention })
}

func (m *model) wait(string) {
	m.advance(pick(m.random, time.Minute, 10*time.Minute, 50*time.Minute, 5*time.Hour, 30*time.Hour, 6*day, 20*day))
	require.Equal(m.t, m.states, m.observe(), "time alone changes nothing")
	m.checkHistory()
}

// granularity returns how far apart the default schedule lets the snapshots of an age be.
func granularity(age time.Duration) time.Duration {
	switch {
	case age <= time.Hour:
		return time.Minute
	case age <= 6*time.Hour:
		return 10 * time.Minute
	case age <= 2*day:
		return time.Hour
	}
	return 6 * time.Hour
}

// checkHistory makes sure that every state which the user could want back can still be restored.
func (m *model) checkHistory() {
	m.t.Helper()
	for _, p := range m.livePromises() {
		_, err := m.Snapshots.Get(m.t.Context(), m.Caller, p.id)
		require.NoError(m.t, err, "%+v", p)
		require.Equal(m.t, p.content, m.contentOf(p.id))
		m.counts["promise"]++
	}
	for id, history := range m.histories {
		// The last moment of each state is the hardest to keep, and the horizon is the oldest.
		moments := []time.Time{m.horizon.Add(time.Second), time.Now()}
		for _, version := range history.files[1:] {
			moments = append(moments, version.since.Add(-time.Microsecond))
		}
		for _, at := range moments {
			if at.After(m.horizon) && at.After(history.files[0].since) {
				m.checkMoment(id, at)
			}
		}
	}
}

// checkMoment fails the test unless going back to a time gives a file that the sandbox had then, or shortly before.
func (m *model) checkMoment(id string, at time.Time) {
	m.t.Helper()
	earliest := at.Add(-granularity(time.Since(at)) - snapshotLag)
	files := m.histories[id].files
	var acceptable []string
	for i, version := range files {
		lastedLongEnough := i+1 == len(files) || files[i+1].since.After(earliest)
		if !version.since.After(at) && lastedLongEnough {
			acceptable = append(acceptable, version.file)
		}
	}
	snap, err := m.Snapshots.At(m.t.Context(), m.record(id), at)
	wanted := fmt.Sprintf("%s as it was %v ago, of %v", id, time.Since(at), files)
	require.NoError(m.t, err, wanted)
	require.Contains(m.t, acceptable, m.contentOf(snap.ID).file, wanted)
	m.counts["point in time"]++
}

// deleteEverything makes sure that the snapshots kept for rewinds do not outlast their sandboxes.
func (m *model) deleteEverything() {
	ctx := m.t.Context()
	for id := range m.states {
		m.delete(id)
	}
	left, err := m.Snapshots.List(ctx, m.Caller, database.SnapshotFilter{}, database.Page{Limit: 10000})
	require.NoError(m.t, err)
	for _, snap := range left {
		require.Equal(m.t, sandbox.Requested, snap.Reason)
		require.NoError(m.t, m.Snapshots.Delete(ctx, m.Caller, snap.ID))
	}
	m.quiesce()
	require.Empty(m.t, m.observe())
}
