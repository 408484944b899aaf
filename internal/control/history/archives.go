package history

import (
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// openArchives bounds the memory of a team's downloads. An archive needs its snapshot's whole tree for as long as the
// client takes to read it, and archives of the same snapshot share that tree.
type openArchives struct {
	mu sync.Mutex
	// readers counts the open archives of each snapshot.
	readers map[string]int
	// entries counts the files in each team's open trees.
	entries map[string]int64
}

// admit counts an archive until release is called. It fails with errdefs.LimitReached if the team's open trees would
// together be larger than a single tree may be.
func (a *openArchives) admit(snap *sandbox.Snapshot) (release func(), err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.readers == nil {
		a.readers = map[string]int{}
		a.entries = map[string]int64{}
	}
	if a.readers[snap.ID] == 0 {
		if a.entries[snap.Team]+snap.Files > snapshot.MaxEntries {
			return nil, errdefs.New(errdefs.LimitReached,
				"the team's concurrent snapshot downloads would cover more than %d files", snapshot.MaxEntries).
				WithHint("try again when another download has finished").WithRetryAfter(5 * time.Second)
		}
		a.entries[snap.Team] += snap.Files
	}
	a.readers[snap.ID]++
	return func() { a.release(snap) }, nil
}

func (a *openArchives) release(snap *sandbox.Snapshot) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.readers[snap.ID]--
	if a.readers[snap.ID] > 0 {
		return
	}
	delete(a.readers, snap.ID)
	a.entries[snap.Team] -= snap.Files
	if a.entries[snap.Team] == 0 {
		delete(a.entries, snap.Team)
	}
}
