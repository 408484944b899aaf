package steps_test

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strconv"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// world has a recorder between a model of the layer and a model of the server. The state of the files is the number of
// writes so far.
type world struct {
	*steps.Recorder

	t   *testing.T
	mux *http.ServeMux

	writes   uint32
	cutSize  int64
	cutFails bool
	// open has a value for each cut that has not been closed.
	open chan struct{}

	head      string
	snapshots map[string]uint32
	stored    map[string]storedStep
	lastID    int
}

type storedStep struct {
	*guestpb.Step

	after uint32
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, mux: http.NewServeMux(), writes: 1, open: make(chan struct{}, 1<<16)}
	w.snapshots = map[string]uint32{}
	w.stored = map[string]storedStep{}
	w.Recorder = steps.New(w, func() bool { return true })
	w.AddRoutes(w.mux)
	return w
}

func (w *world) Cut(since overlay.Version) (*overlay.Cut, error) {
	if w.cutFails {
		return nil, errors.New("no room")
	}
	w.open <- struct{}{}
	now := w.writes
	return &overlay.Cut{
		Version:   overlay.Version{Number: now},
		Unchanged: since.Number == now,
		Size:      w.cutSize,
		Stream: func(out io.Writer) error {
			_, err := fmt.Fprint(out, since.Number, now)
			return err
		},
		Close: func() { <-w.open },
	}, nil
}

func (w *world) ChangedSince(since overlay.Version) bool { return since.Number != w.writes }

func (w *world) newID() string {
	w.lastID++
	return strconv.Itoa(w.lastID)
}

// store checks that the changes from one state to another fit the head, and makes them the head.
func (w *world) store(id string, since, now uint32) {
	require.LessOrEqual(w.t, since, w.snapshots[w.head], "the changes build on a state that the server lacks")
	require.GreaterOrEqual(w.t, now, w.snapshots[w.head], "the head would go back in time")
	w.snapshots[id] = now
	w.head = id
}

// collect stores the wanted cuts, as long as goOn agrees after each has been read.
func (w *world) collect(wanted guestpb.Wanted, goOn func() bool) {
	for {
		next, err := w.NextCut(w.t.Context(), &guestpb.NextCutRequest{Head: w.head, Wanted: wanted})
		if err != nil || next.GetCut() == nil {
			return
		}
		id := w.newID()
		route := fmt.Sprintf("%s?number=%d&id=%s", guestapi.CutPath, next.GetCut().GetNumber(), id)
		res := httptest.NewRecorder()
		w.mux.ServeHTTP(res, httptest.NewRequestWithContext(w.t.Context(), http.MethodGet, route, nil))
		var since, now uint32
		_, err = fmt.Fscan(res.Body, &since, &now)
		require.NoError(w.t, err)
		if !goOn() {
			return
		}

		w.store(id, since, now)
		for _, step := range next.GetCut().GetSteps() {
			require.NotContains(w.t, w.stored, step.GetId(), "a step is stored twice")
			w.stored[step.GetId()] = storedStep{Step: step, after: now}
		}
	}
}

func always() bool { return true }

// capture returns the function that stores the capture as a server does, after the cuts that came before it.
func (w *world) capture() (store func()) {
	id := w.newID()
	now := w.writes
	var base uint32
	require.NoError(w.t, w.Capture(id, w.head, func(since overlay.Version) (overlay.Version, bool, error) {
		base = since.Number
		return overlay.Version{Number: now}, base == now, nil
	}))
	return func() {
		w.collect(guestpb.Wanted_WANTED_BEFORE_CAPTURE, always)
		w.store(id, base, now)
	}
}

func (w *world) edit(id string) {
	step := w.Begin(&guestpb.Step{Id: id})
	w.writes++
	step.End()
}

// life is the model of one step.
type life struct {
	*steps.Step

	id         string
	start, end uint32
}

func TestEveryStepIsStoredOnceAndIsExactOrSaysSo(t *testing.T) {
	for seed := range uint64(200) {
		synctest.Test(t, func(t *testing.T) {
			w := newWorld(t)
			cutsFail := seed%2 == 1
			for _, step := range w.liveAtRandom(rand.New(rand.NewPCG(seed, 0)), cutsFail) {
				stored, found := w.stored[step.id]
				require.True(t, found || step.start == step.end, "seed %d: a step that changed files is lost", seed)
				require.True(t, cutsFail || !stored.GetMerged(), "seed %d: a step is merged for no reason", seed)
				if !found {
					continue
				}
				span := [2]uint32{w.snapshots[stored.GetBefore()], stored.after}
				require.True(t, span[0] <= step.start && step.end <= span[1], "seed %d: a step's changes are cut off", seed)
				require.True(t, stored.GetMerged() || span == [2]uint32{step.start, step.end}, "seed %d", seed)
			}
			synctest.Wait()
			require.Empty(t, w.open, "seed %d: a cut was never closed", seed)
		})
	}
}

// liveAtRandom runs steps, writes, collections that may break off, and captures that may fail. It returns the steps.
func (w *world) liveAtRandom(random *rand.Rand, cutsFail bool) (ended []life) {
	var running []life
	var storeCapture func()
	end := func(i int) {
		running[i].End()
		running[i].end = w.writes
		ended = append(ended, running[i])
		running = append(running[:i], running[i+1:]...)
	}
	for range 200 {
		w.cutFails = cutsFail && random.IntN(8) == 0
		switch action := random.IntN(12); {
		case action < 3:
			w.writes++
		case action < 6 && len(running) < 3:
			id := w.newID()
			running = append(running, life{Step: w.Begin(&guestpb.Step{Id: id}), id: id, start: w.writes})
		case action < 9 && len(running) > 0:
			end(random.IntN(len(running)))
		case action < 9:
		case storeCapture != nil:
			if random.IntN(3) > 0 {
				storeCapture()
			}
			storeCapture = nil
		case action == 9:
			storeCapture = w.capture()
		default:
			w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, func() bool { return random.IntN(4) > 0 })
		}
	}

	w.cutFails = false
	for len(running) > 0 {
		end(0)
	}
	w.collect(guestpb.Wanted_WANTED_ALL, always)
	return ended
}

func TestStepsMergeOnceTheQueueIsFull(t *testing.T) {
	for size, exact := range map[int64]int{0: guestapi.MaxQueuedCuts - 1, 600 << 20: 2, 5 << 30: 1} {
		w := newWorld(t)
		w.cutSize = size
		for i := range exact + 2 {
			w.edit(strconv.Itoa(i))
		}
		w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, always)
		for i := range exact + 2 {
			require.Contains(t, w.stored, strconv.Itoa(i))
			require.Equal(t, i >= exact, w.stored[strconv.Itoa(i)].GetMerged(), "step %d of size %d", i, size)
		}
	}
}

func TestTheNextCutCoversAHeadThatTheServerHasLost(t *testing.T) {
	w := newWorld(t)
	w.edit("kept")
	w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, always)
	kept := w.head
	w.edit("abandoned")
	w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, always)
	w.edit("queued")

	w.head = kept
	w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, always)
	require.Equal(t, w.writes, w.stored["queued"].after)
	require.True(t, w.stored["queued"].GetMerged())
}

func TestARestoredGuestLeavesEarlierStepsToItsParent(t *testing.T) {
	w := newWorld(t)
	w.edit("parent's")
	w.capture()
	w.head = strconv.Itoa(w.lastID)
	w.snapshots[w.head] = w.writes

	w.Restored("")
	w.edit("child's")
	w.Restored("") // A claim may be repeated.
	w.collect(guestpb.Wanted_WANTED_UNSPECIFIED, always)
	require.Len(t, w.stored, 1)
	require.Equal(t, w.writes-1, w.snapshots[w.stored["child's"].GetBefore()])
}

func TestAGuestFromACopyOfACheckpointSendsOnlyItsChanges(t *testing.T) {
	w := newWorld(t)
	w.capture()
	copied := w.writes
	w.Restored("copy")

	w.writes++
	require.NoError(t, w.Capture(w.newID(), "copy", func(since overlay.Version) (overlay.Version, bool, error) {
		require.Equal(t, copied, since.Number)
		return overlay.Version{Number: w.writes}, false, nil
	}))
}
