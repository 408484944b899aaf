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

// snapshotLag is how long a write may take to be in a snapshot, even if a fault hits the first try.
const snapshotLag = 3 * time.Minute

// life is what the model knows of one sandbox.
type life struct {
	lineage string
	// files has each content that the sandbox's file has had, oldest first.
	files []version
}

type version struct {
	since time.Time
	file  string
}

// keepsake is a snapshot that the user was given, and so may want back.
type keepsake struct {
	content

	id string
	// owner is the sandbox that it is promised to, and given when. A snapshot that was asked for has no owner, and no end.
	owner string
	given time.Time
	// forever says that the owner has it for as long as the owner exists.
	forever    bool
	lineage    string
	withVolume bool
}

// model makes random moves as a user, and holds the server to what that user was promised.
type model struct {
	*world

	random    *rand.Rand
	states    map[string]state
	lives     map[string]*life
	keepsakes []keepsake
	quota     int
	retention time.Duration
	// horizon is the time from which on every state can be had. A retention that is lowered moves it for good.
	horizon time.Time
	// done counts the moves and checks of each kind, to show that the life was not an empty one.
	done map[string]int
}

func TestRandomLivesKeepEveryPromise(t *testing.T) {
	lives := *seeds
	if testing.Short() {
		lives = 1
	}
	for seed := range lives {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			simulate(t, func(t *testing.T, w *world) {
				m := &model{
					world: w, random: rand.New(rand.NewPCG(uint64(seed), 0)), retention: retention,
					states: map[string]state{}, lives: map[string]*life{}, done: map[string]int{},
				}
				began := time.Now()
				for range *moves {
					m.move()
				}
				m.checkHistory()
				m.deleteEverything()
				t.Log(time.Since(began), m.done)
				require.Greater(t, time.Since(began), 2*retention)
				for _, kind := range []string{"fault", "failure", "point in time", "keepsake"} {
					require.Positive(t, m.done[kind], kind)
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
	// By age, since IDs are random and would make the moves of a seed differ from run to run.
	ids := slices.SortedFunc(maps.Keys(m.states), func(a, b string) int {
		return m.lives[a].files[0].since.Compare(m.lives[b].files[0].since)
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
	// Over its quota, a sandbox whose runner dies cannot come back, which is the quota's doing and not the call's.
	if room >= 0 && m.random.IntN(2) == 0 {
		m.faults.failNth(m.random.IntN(25), pick(m.random, faultKinds...))
	}
	result := m.attempt(op, m.states)
	switch {
	case starts > 0 && starts > room:
		require.Error(m.t, result.err, "%s went past the quota", op.name)
	case result.fault == "":
		require.NoError(m.t, result.err, op.name)
	}
	if result.fault != "" {
		m.done["fault"]++
	}
	if result.err != nil {
		m.done["failure"]++
	}
	m.adopt(result.after)
	return result.err == nil
}

// adopt notes the states that have just been checked.
func (m *model) adopt(states map[string]state) {
	m.states = states
	maps.DeleteFunc(m.lives, func(id string, _ *life) bool {
		_, exists := states[id]
		return !exists
	})
	for id, s := range states {
		box := m.record(id)
		l := m.lives[id]
		if l == nil {
			// Children of one fork are told apart by the order in which the model first sees them.
			since := box.CreatedAt.Add(time.Duration(len(m.lives)))
			l = &life{lineage: box.Lineage, files: []version{{since: since, file: s.file}}}
			m.lives[id] = l
			if box.Origin != "" {
				m.promise(keepsake{id: box.Origin, owner: id, forever: true}, s.file)
			}
		}
		if l.files[len(l.files)-1].file != s.file {
			l.files = append(l.files, version{since: box.Rewind.At, file: s.file})
		}
	}
}

// promise notes a snapshot that the user has been given, which must have a file.
func (m *model) promise(k keepsake, file string) {
	m.t.Helper()
	snap, err := m.db.Snapshot(m.t.Context(), caller.Team, k.id)
	require.NoError(m.t, err)
	k.content = m.contentOf(k.id)
	require.Equal(m.t, file, k.file)
	k.lineage = snap.Lineage
	k.withVolume = len(snap.Layout) > 0
	k.given = time.Now().Add(-snapshotLag)
	m.keepsakes = append(m.keepsakes, k)
}

// promised lists the keepsakes that must still be there.
func (m *model) promised() []keepsake {
	if oldest := time.Now().Add(-m.retention); oldest.After(m.horizon) {
		m.horizon = oldest
	}
	m.keepsakes = slices.DeleteFunc(m.keepsakes, func(k keepsake) bool {
		return k.owner != "" && (m.lives[k.owner] == nil || !k.forever && k.given.Before(m.horizon))
	})
	return slices.Clone(m.keepsakes)
}

func (m *model) wakes(id string) int {
	if m.states[id].state == sandbox.Running {
		return 0
	}
	return 1
}

func (m *model) createOne(string) {
	req := lifecycle.Request{Idle: neverIdle}
	var begins content
	asked := slices.DeleteFunc(m.promised(), func(k keepsake) bool { return k.owner != "" })
	if len(asked) > 0 && m.random.IntN(2) == 0 {
		from := pick(m.random, asked...)
		req.From = from.id
		begins = from.content
		if from.withVolume {
			req.Mounts = m.newVolume()
		}
	} else if m.random.IntN(3) == 0 {
		req.Mounts = m.newVolume()
	}
	m.try(m.creating(req, begins), 1)
}

func (m *model) writeTo(id string) {
	if m.wakes(id) > 0 && !m.try(m.resuming(id, m.states[id].content), 1) {
		return
	}
	written := m.write(id)
	m.states[id] = running(written)
	m.lives[id].files = append(m.lives[id].files, version{since: time.Now(), file: written.file})
}

func (m *model) pauseOne(id string) { m.try(m.pausing(id, m.states[id].content), 0) }

func (m *model) resumeOne(id string) { m.try(m.resuming(id, m.states[id].content), m.wakes(id)) }

func (m *model) deleteOne(id string) { m.try(m.deleting(id), 0) }

func (m *model) forkOne(id string) {
	count := 1 + m.random.IntN(2)
	m.try(m.forking(id, count, m.states[id].content), count)
}

func (m *model) snapshotOne(id string) {
	filesOnly := m.random.IntN(2) == 0
	has := m.states[id].content
	var taken string
	if !m.try(m.snapshotting(id, filesOnly, &taken), 0) {
		return
	}
	m.promise(keepsake{id: taken}, has.file)
	if !filesOnly {
		require.Equal(m.t, has, m.contentOf(taken))
	}
}

func (m *model) rewindOne(id string) {
	choices := slices.DeleteFunc(m.promised(), func(k keepsake) bool { return k.lineage != m.lives[id].lineage })
	if len(choices) == 0 {
		m.snapshotOne(id)
		return
	}
	to := pick(m.random, choices...)
	present := m.states[id].content
	if !m.try(m.rewinding(id, to.id, to.content), m.wakes(id)) {
		return
	}
	if undo := m.record(id).Undo; undo != "" {
		m.promise(keepsake{id: undo, owner: id}, present.file)
		require.Equal(m.t, present, m.contentOf(undo))
	}
}

// crash kills a runner once its writes have had time to be saved. The sandbox comes back with its files.
func (m *model) crash(id string) {
	if m.states[id].state != sandbox.Running {
		return
	}
	time.Sleep(snapshotLag)
	m.host.runner(m.record(id).Runner).kill()
	m.settle()
	after := m.look()
	require.Equal(m.t, m.states[id].file, after[id].file)
	m.states[id] = after[id]
	require.Equal(m.t, m.states, after)
}

func (m *model) changeQuota(string) {
	m.quota = pick(m.random, 0, 0, 1, 2, 4)
	m.setQuota(m.quota)
}

func (m *model) changeRetention(string) {
	m.promised() // under the retention that ends now
	m.retention = pick(m.random, retention, 2*day, 30*day)
	require.NoError(m.t, m.db.UpdateTeam(m.t.Context(), caller.Team, func(s *apikey.Settings) { s.Retention = m.retention }))
}

func (m *model) wait(string) {
	m.pass(pick(m.random, time.Minute, 10*time.Minute, 50*time.Minute, 5*time.Hour, 30*time.Hour, 6*day, 20*day))
	require.Equal(m.t, m.states, m.look(), "time alone changes nothing")
	m.checkHistory()
}

// granularity is the default schedule's: how far apart the snapshots of an age may be.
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

// checkHistory makes sure that every state which the user could want back is still to be had.
func (m *model) checkHistory() {
	m.t.Helper()
	for _, k := range m.promised() {
		_, err := m.snapshots.Get(m.t.Context(), caller, k.id)
		require.NoError(m.t, err, "%+v", k)
		require.Equal(m.t, k.content, m.contentOf(k.id))
		m.done["keepsake"]++
	}
	for id, l := range m.lives {
		// The last moment of each state is the hardest to keep, and the horizon is the oldest.
		moments := []time.Time{m.horizon.Add(time.Second), time.Now()}
		for _, v := range l.files[1:] {
			moments = append(moments, v.since.Add(-time.Microsecond))
		}
		for _, at := range moments {
			if at.After(m.horizon) && at.After(l.files[0].since) {
				m.checkMoment(id, at)
			}
		}
	}
}

// checkMoment fails unless going back to a time gives a file that the sandbox had then, or shortly before.
func (m *model) checkMoment(id string, at time.Time) {
	m.t.Helper()
	earliest := at.Add(-granularity(time.Since(at)) - snapshotLag)
	files := m.lives[id].files
	var acceptable []string
	for i, v := range files {
		if !v.since.After(at) && (i+1 == len(files) || files[i+1].since.After(earliest)) {
			acceptable = append(acceptable, v.file)
		}
	}
	snap, err := m.snapshots.At(m.t.Context(), m.record(id), at)
	require.NoError(m.t, err, "%s as it was %v ago, of %v", id, time.Since(at), files)
	require.Contains(m.t, acceptable, m.contentOf(snap.ID).file, "%s as it was %v ago, of %v", id, time.Since(at), files)
	m.done["point in time"]++
}

// deleteEverything makes sure that what is kept for the way back does not outlast its users.
func (m *model) deleteEverything() {
	ctx := m.t.Context()
	for id := range m.states {
		m.delete(id)
	}
	left, err := m.snapshots.List(ctx, caller, database.SnapshotFilter{}, database.Page{Limit: 10000})
	require.NoError(m.t, err)
	for _, snap := range left {
		require.Equal(m.t, sandbox.Requested, snap.Reason)
		require.NoError(m.t, m.snapshots.Delete(ctx, caller, snap.ID))
	}
	m.settle()
	require.Empty(m.t, m.look())
}
