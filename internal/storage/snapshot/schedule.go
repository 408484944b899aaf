package snapshot

import (
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// DefaultSchedule keeps about 150 of a busy sandbox's 10,000 a week.
const DefaultSchedule = "1m:1h,10m:6h,1h:2d,6h:7d"

// Tier keeps one snapshot of Every so long, until it is as old as For.
type Tier struct{ Every, For time.Duration }

// Schedule says which automatic snapshots are kept. Its first tier is also how often they are taken. An empty one takes none.
type Schedule []Tier

// ParseSchedule reads tiers as EVERY:FOR, or "off".
func ParseSchedule(text string) (s Schedule, err error) {
	if strings.EqualFold(strings.TrimSpace(text), "off") {
		return Schedule{}, nil
	}
	for _, item := range strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		first, second, _ := strings.Cut(item, ":")
		every, everyErr := paddock.ParseDuration(first)
		age, ageErr := paddock.ParseDuration(second)
		tier := Tier{time.Duration(every), time.Duration(age)}
		switch {
		case everyErr != nil || ageErr != nil || tier.Every < time.Second || tier.For < tier.Every:
			return nil, fmt.Errorf("%q is not EVERY:FOR, with EVERY from 1s up to FOR; write it like %s", item, DefaultSchedule)
		case len(s) > 0 && (tier.Every <= s[len(s)-1].Every || tier.For <= s[len(s)-1].For):
			return nil, fmt.Errorf("%q is not sparser and longer than the tier before it; write it like %s", item, DefaultSchedule)
		}
		s = append(s, tier)
	}
	if len(s) == 0 {
		return nil, fmt.Errorf("it is empty; write it like %s, or off", DefaultSchedule)
	}
	return s, nil
}

// Interval is the time between rolling snapshots, or zero if there are none.
func (s Schedule) Interval() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s[0].Every
}

// orDefault is for the snapshots that pauses and forks leave, even when none roll.
func (s Schedule) orDefault() Schedule {
	if len(s) == 0 {
		s, _ = ParseSchedule(DefaultSchedule)
	}
	return s
}

// RetentionFor is the age at which the last automatic snapshot goes: a team's own setting, or else the schedule's.
func (s Schedule) RetentionFor(teamRetention time.Duration) time.Duration {
	if teamRetention != 0 {
		return teamRetention
	}
	s = s.orDefault()
	return s[len(s)-1].For
}

// Expired picks the snapshots of a lineage that are no longer kept, given the pasts of its sandboxes.
// An automatic snapshot is kept for the sake of the sandboxes that can go back to it. Its age counts from
// when it stopped being a sandbox's newest state, however long before that it was taken.
func (s Schedule) Expired(lineage []*sandbox.Snapshot, pasts []*sandbox.Past, now time.Time, retention time.Duration) []*sandbox.Snapshot {
	byID := make(map[string]*sandbox.Snapshot, len(lineage))
	for _, snap := range lineage {
		byID[snap.ID] = snap
	}
	kept := map[string]bool{}
	for _, past := range pasts {
		kept[past.Origin] = true
		for _, rewind := range past.Rewinds {
			if now.Sub(rewind.At) <= retention {
				kept[rewind.Undo] = true
				kept[rewind.Target] = true
			}
		}
		for _, id := range s.orDefault().thin(past.Periods(lineage), byID, now, retention) {
			kept[id] = true
		}
	}
	var spent []*sandbox.Snapshot
	for _, snap := range lineage {
		automatic := snap.Reason != sandbox.Requested && !snap.Pending
		if snap.Removed() || automatic && !kept[snap.ID] {
			spent = append(spent, snap)
		}
	}
	return spent
}

// thin returns the snapshots that one sandbox keeps: in each slot of time, that of the last period to begin there.
// A period that outlasts its slot is always the last, so a state that the sandbox was long in is never thinned out.
func (s Schedule) thin(periods []sandbox.Period, byID map[string]*sandbox.Snapshot, now time.Time, retention time.Duration) []string {
	// Checkpoints have slots of their own, or each would lose its slot to the files of a minute later.
	type slot struct {
		memory bool
		tier   int
		start  int64
	}
	taken := map[slot]bool{}
	var kept []string
	// A snapshot stands for the sandbox's state until the next one that is kept.
	until := now
	for _, period := range slices.Backward(periods) {
		age := now.Sub(until)
		if age > retention {
			break
		}
		snap := byID[period.Snapshot]
		if snap == nil || snap.Removed() {
			continue
		}
		tier := s.tierOf(age)
		at := slot{memory: snap.HasMemory(), tier: tier, start: period.Since.Truncate(s[tier].Every).UnixNano()}
		recent := age <= s[0].For
		if taken[at] && !recent && snap.Reason != sandbox.ForTurn {
			continue
		}
		kept = append(kept, snap.ID)
		// A user may remove a requested snapshot at any time, so it displaces no automatic one.
		if snap.Reason != sandbox.Requested {
			taken[at] = true
			until = period.Since
		}
	}
	return kept
}

// tierOf returns the index of the tier that covers an age. The last tier goes on for as long as the retention.
func (s Schedule) tierOf(age time.Duration) int {
	tier := 0
	for tier < len(s)-1 && age > s[tier].For {
		tier++
	}
	return tier
}
