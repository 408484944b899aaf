// Package backlog keeps the server's audit events while the database cannot be written. It runs in the server.
//
// The events are kept in memory and copied to a file whose space is reserved in advance, so they survive a restart
// even when the disk is full. Memory and file have a fixed size. Events that do not fit are counted, and each count
// is delivered as a gap event.
package backlog

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"sync"

	"github.com/paddock-run/paddock/internal/model/audit"
)

const (
	// capacity is the space for encoded entries: about 9,000 events of API calls.
	capacity = 4 << 20
	// maxContent bounds the memory for the events' content.
	maxContent = 8 << 20
	// batchSize is how many entries are delivered at a time.
	batchSize = 200
)

// Entry is an event that waits for the database. Its JSON is a stored format, and is sent between replicas.
type Entry struct {
	// Event has no team if Credential is set. With neither, the event is for every team.
	Event *audit.Event `json:"event"`
	// DedupKey is the event's field of that name, which makes a second delivery harmless. It must be set.
	DedupKey   string           `json:"once"`
	Credential audit.Credential `json:"credential,omitzero"`
	// HadContent says that the event had content. Content is not encrypted yet, so it is never written to the file.
	HadContent bool `json:"had_content,omitempty"`
}

// unverified reports whether the entry's credential has not been checked, so that anyone could have caused the entry.
func (e Entry) unverified() bool { return e.Credential != audit.Credential{} }

// encodedEntry is an Entry as a line of JSON, which takes less memory, and its content.
type encodedEntry struct {
	line    []byte
	content audit.Content
}

// Backlog is safe for concurrent use. The zero value has no file.
type Backlog struct {
	mu      sync.Mutex
	file    *file
	entries []encodedEntry
	// stored has the DedupKey of each entry.
	stored map[string]bool
	// used is the space taken since the backlog was last empty.
	used    usage
	tallies [tallySlots]*tally
}

type usage struct{ entries, unverified, content int }

// Open returns a backlog with whatever the file at path holds. It creates the file if there is none. If the
// host crashed while the file was open, the backlog starts with a gap event for every team.
func Open(path string) (*Backlog, error) {
	f, stored, err := openFile(path)
	if err != nil {
		return nil, fmt.Errorf("open the audit backlog %s: %w", path, err)
	}
	b := &Backlog{tallies: stored.tallies}
	for _, entry := range stored.entries {
		if !b.store(entry) {
			b.count(entry)
		}
	}
	b.file = f
	// Entries are appended after the last, so a damaged one must not keep its place.
	f.rewrite(b.entries, b.tallies)
	return b, nil
}

// Close syncs and closes the file. Later entries are kept in memory only.
func (b *Backlog) Close() error {
	b.mu.Lock()
	defer b.mu.Unlock()
	f := b.file
	b.file = nil
	return f.close()
}

// Sync makes the entries survive a crash of the host too.
func (b *Backlog) Sync() {
	b.mu.Lock()
	f := b.file
	b.mu.Unlock()
	f.sync()
}

// Empty reports whether there is nothing to deliver.
func (b *Backlog) Empty() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return len(b.entries) == 0 && b.tallies == [tallySlots]*tally{}
}

// Add stores an entry, or counts the entry if there is no room.
func (b *Backlog) Add(entry Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.store(entry) {
		b.count(entry)
	}
}

// Offer stores an entry if there is room. It is for an event that may still reach the database by itself.
func (b *Backlog) Offer(entry Entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.store(entry)
}

// store reports false if there is no room for the entry. b.mu must be held.
func (b *Backlog) store(entry Entry) bool {
	if b.stored[entry.DedupKey] {
		return true
	}

	event := *entry.Event
	content := event.Content
	event.Attachment = audit.Attachment{}
	entry.Event = &event
	entry.HadContent = entry.HadContent || len(content) > 0
	line, err := json.Marshal(entry)
	if err != nil {
		slog.Error("cannot encode an audit event", "type", event.Type, "error", err)
		return false
	}
	line = append(line, '\n')

	used := b.used
	used.entries += len(line)
	if entry.unverified() {
		used.unverified += len(line)
	}
	// Strangers with made-up keys must not crowd out the events of known callers.
	if used.entries > capacity || used.unverified > capacity/2 {
		return false
	}
	if size := contentSize(content); used.content+size <= maxContent {
		used.content += size
	} else {
		content = nil
	}

	b.file.writeEntry(b.used.entries, line)
	b.used = used
	b.entries = append(b.entries, encodedEntry{line: line, content: content})
	if b.stored == nil {
		b.stored = map[string]bool{}
	}
	b.stored[entry.DedupKey] = true
	return true
}

func contentSize(content audit.Content) int {
	size := 0
	for _, text := range content {
		size += len(text)
	}
	return size
}

// Deliver passes the entries to send in batches, oldest first, and then a gap event for each count. It removes each
// batch that send accepts, and stops at the first error. Calls to Deliver must not overlap.
func (b *Backlog) Deliver(send func([]Entry) error) error {
	for {
		batch, err := b.oldest()
		if err != nil {
			return err
		}
		if len(batch) == 0 {
			return b.deliverTallies(send)
		}
		if err := send(batch); err != nil {
			return err
		}
		b.removeOldest(len(batch))
	}
}

func (b *Backlog) oldest() ([]Entry, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	batch := make([]Entry, min(len(b.entries), batchSize))
	for i := range batch {
		if err := json.Unmarshal(b.entries[i].line, &batch[i]); err != nil {
			return nil, fmt.Errorf("decode an entry of the audit backlog: %w", err)
		}
		batch[i].Event.Content = b.entries[i].content
	}
	return batch, nil
}

// removeOldest frees space only when the last entry goes. Until then a restart delivers the removed entries again.
func (b *Backlog) removeOldest(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = b.entries[n:]
	if len(b.entries) > 0 {
		return
	}
	b.file.eraseEntries(b.used.entries)
	b.entries = nil
	b.stored = nil
	b.used = usage{}
}
