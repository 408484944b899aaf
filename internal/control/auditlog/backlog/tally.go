package backlog

import (
	"crypto/rand"
	"slices"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

const (
	tallySlots = 255
	// Once this many slots are taken, the events of further teams are counted together. The slots that are left
	// hold one closed and one open tally of such events.
	maxTeamTallies = tallySlots - 2
	// Unverified credentials may take fewer slots, since strangers can make them up.
	maxUnverifiedTallies = tallySlots / 2
)

// tally counts the events of one team or credential that did not fit. With neither, it counts the events of any team.
type tally struct {
	ID         string           `json:"id"`
	Team       string           `json:"team,omitempty"`
	Credential audit.Credential `json:"credential,omitzero"`
	Count      int64            `json:"count"`
	First      time.Time        `json:"first"`
	Last       time.Time        `json:"last"`
	// Closed says that the tally's gap event may be in the log already, so the count must not change.
	Closed bool `json:"closed,omitempty"`
}

func (b *Backlog) count(entry Entry) {
	slot := b.tallySlot(entry)
	t := b.tallies[slot]
	at := entry.Event.Time.UTC()
	if t.Count == 0 {
		t.First = at
	}
	t.Last = at
	t.Count += weight(entry.Event)
	b.file.writeTally(slot, t)
}

// weight is how many events are lost with e: a gap event from another replica stands for many.
func weight(e *audit.Event) int64 {
	if e.Type != audit.Gap {
		return 1
	}
	return max(1, int64(e.Details.Number("count")), int64(e.Details.Number("at_most")))
}

// tallySlot returns the slot of the open tally that counts an entry, and starts that tally if there is none.
func (b *Backlog) tallySlot(entry Entry) int {
	wanted := tally{Team: entry.Event.Team, Credential: entry.Credential}
	isWanted := func(t *tally) bool {
		return t != nil && !t.Closed && t.Team == wanted.Team && t.Credential == wanted.Credential
	}
	if slot := slices.IndexFunc(b.tallies[:], isWanted); slot >= 0 {
		return slot
	}

	limit := maxTeamTallies
	if entry.unverified() {
		limit = maxUnverifiedTallies
	}
	slot := slices.Index(b.tallies[:limit], nil)
	if slot < 0 || wanted == (tally{}) {
		// Use the tally for any team, which has the last two slots to itself.
		wanted = tally{}
		if open := slices.IndexFunc(b.tallies[:], isWanted); open >= 0 {
			return open
		}
		slot = maxTeamTallies
		if b.tallies[slot] != nil {
			slot++
		}
	}

	wanted.ID = rand.Text()
	b.tallies[slot] = &wanted
	return slot
}

func (t *tally) gap() Entry {
	details := audit.Details{
		"reason": "the database could not be written, and the server had no room to keep more events",
		"first":  t.First,
		"last":   t.Last,
	}
	if t.Team == "" && t.Credential == (audit.Credential{}) {
		details["at_most"] = t.Count
	} else {
		details["count"] = t.Count
	}
	event := &audit.Event{Time: t.Last, Team: t.Team, Type: audit.Gap, Actor: audit.ByServer, Details: details}
	return Entry{Event: event, DedupKey: "gap:" + t.ID, Credential: t.Credential}
}

func (b *Backlog) deliverTallies(send func([]Entry) error) error {
	for {
		gaps := b.closeTallies()
		if len(gaps) == 0 {
			return nil
		}
		if err := send(gaps); err != nil {
			return err
		}
		b.removeClosedTallies()
	}
}

func isClosed(t *tally) bool { return t != nil && t.Closed }

// closeTallies returns the gap events of the closed tallies. It closes more only once those have been delivered,
// so failed deliveries do not use up the slots.
func (b *Backlog) closeTallies() []Entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	retrying := slices.ContainsFunc(b.tallies[:], isClosed)
	var gaps []Entry
	for slot, t := range b.tallies {
		if t != nil && !retrying {
			t.Closed = true
			b.file.writeTally(slot, t)
		}
		if isClosed(t) {
			gaps = append(gaps, t.gap())
		}
	}
	return gaps
}

func (b *Backlog) removeClosedTallies() {
	b.mu.Lock()
	defer b.mu.Unlock()
	for slot, t := range b.tallies {
		if isClosed(t) {
			b.tallies[slot] = nil
			b.file.writeTally(slot, nil)
		}
	}
}
