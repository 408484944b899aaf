package snapshot

import (
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// DefaultSchedule keeps about 150 of the 10,000 automatic snapshots that a busy sandbox takes in a week.
const DefaultSchedule = "1m:1h,10m:6h,1h:2d,6h:7d"

// Tier keeps one snapshot per Every, until the snapshots reach the age For.
type Tier struct{ Every, For time.Duration }

// Schedule says which automatic snapshots are kept. Its first tier also sets how often they are taken. With an empty
// schedule, no periodic snapshots are taken.
type Schedule []Tier

// ParseSchedule parses a list of EVERY:FOR tiers, or "off".
func ParseSchedule(text string) (Schedule, error) {
	if strings.EqualFold(strings.TrimSpace(text), "off") {
		return Schedule{}, nil
	}
	items := strings.FieldsFunc(text, func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
	if len(items) == 0 {
		return nil, fmt.Errorf("the schedule is empty; write it like %s, or off", DefaultSchedule)
	}

	var schedule Schedule
	var previous Tier
	for _, item := range items {
		tier, ok := parseTier(item)
		if !ok {
			return nil, fmt.Errorf("%q is not EVERY:FOR, where EVERY is between 1s and FOR; write it like %s",
				item, DefaultSchedule)
		}
		if tier.Every <= previous.Every || tier.For <= previous.For {
			return nil, fmt.Errorf("%q must have a longer EVERY and FOR than the tier before it; write it like %s",
				item, DefaultSchedule)
		}
		schedule = append(schedule, tier)
		previous = tier
	}
	return schedule, nil
}

// parseTier uses the SDK's parser, so that durations are written as in every other setting. No stored format depends on
// that syntax.
func parseTier(text string) (Tier, bool) {
	everyText, forText, _ := strings.Cut(text, ":")
	every, err := paddock.ParseDuration(everyText)
	if err != nil {
		return Tier{}, false
	}
	maxAge, err := paddock.ParseDuration(forText)
	if err != nil {
		return Tier{}, false
	}
	tier := Tier{Every: time.Duration(every), For: time.Duration(maxAge)}
	return tier, tier.Every >= time.Second && tier.For >= tier.Every
}

// Interval returns the time between periodic snapshots, or zero if they are off.
func (s Schedule) Interval() time.Duration {
	if len(s) == 0 {
		return 0
	}
	return s[0].Every
}

// orDefault returns the schedule to prune by. Pauses and forks leave automatic snapshots even if the schedule is off.
func (s Schedule) orDefault() Schedule {
	if len(s) > 0 {
		return s
	}
	schedule, _ := ParseSchedule(DefaultSchedule) // the default is valid
	return schedule
}

// RetentionFor returns the age at which automatic snapshots expire. That is the team's own setting or, if that is zero,
// the end of the last tier.
func (s Schedule) RetentionFor(teamRetention time.Duration) time.Duration {
	if teamRetention != 0 {
		return teamRetention
	}
	tiers := s.orDefault()
	return tiers[len(tiers)-1].For
}

// Expired returns the snapshots of a lineage that are no longer kept, given the histories of the lineage's sandboxes.
//
// An automatic snapshot is kept only for the sandboxes that can be rewound to it. Its age counts from when it stopped
// being a sandbox's newest state, however long before that it was taken.
func (s Schedule) Expired(
	lineage []*sandbox.Snapshot, pasts []*sandbox.Past, now time.Time, retention time.Duration,
) []*sandbox.Snapshot {
	byID := sandbox.IndexSnapshots(lineage)

	kept := map[string]bool{}
	// outlivesRemoval has the removed snapshots whose files were still a sandbox's own when a later step began.
	outlivesRemoval := map[string]bool{}
	for _, past := range pasts {
		kept[past.Origin] = true
		for _, rewind := range past.Rewinds {
			if now.Sub(rewind.At) <= retention {
				kept[rewind.Undo] = true
				kept[rewind.Target] = true
			}
		}
		for _, id := range s.orDefault().keptFor(past.Periods(lineage), byID, now, retention) {
			kept[id] = true
		}
		for _, snap := range latestSteps(past, lineage, byID, now.Add(-retention)) {
			kept[snap.ID] = true
			for _, step := range snap.Steps {
				kept[step.Before] = true
				if before := byID[step.Before]; before != nil && step.StartedAt.After(before.RemovedAt) {
					outlivesRemoval[step.Before] = true
				}
			}
		}
	}

	var expired []*sandbox.Snapshot
	for _, snap := range lineage {
		prunable := snap.Reason != sandbox.Requested && !snap.Pending
		if (snap.Removed() && !outlivesRemoval[snap.ID]) || (prunable && !kept[snap.ID]) {
			expired = append(expired, snap)
		}
	}
	return expired
}

// latestSteps returns the snapshots of a sandbox's last sandbox.KeptSteps steps since a time. Those that led to its
// present and those that it ran itself count separately, so that a rewind can be undone with all its steps.
func latestSteps(
	past *sandbox.Past, lineage []*sandbox.Snapshot, byID sandbox.SnapshotIndex, since time.Time,
) []*sandbox.Snapshot {
	own := func(yield func(*sandbox.Snapshot) bool) {
		for _, snap := range slices.Backward(lineage) {
			if snap.Sandbox == past.Sandbox && !yield(snap) {
				return
			}
		}
	}

	var latest []*sandbox.Snapshot
	for _, newestFirst := range []iter.Seq[*sandbox.Snapshot]{byID.Ancestry(past.Head), own} {
		count := 0
		for snap := range newestFirst {
			if count >= sandbox.KeptSteps || snap.CreatedAt.Before(since) {
				break
			}
			if len(snap.Steps) > 0 && !snap.Removed() {
				latest = append(latest, snap)
				count += len(snap.Steps)
			}
		}
	}
	return latest
}

// slot is one interval of a tier, in which one snapshot is kept.
type slot struct {
	tier  int
	start int64
	// Checkpoints have their own slots. Otherwise each would be displaced by a files-only snapshot a minute later.
	hasMemory bool
}

// keptFor returns the IDs of the snapshots that are kept for one sandbox, given the periods for which each was its
// state. Each slot keeps the snapshot of the last period that began in it. A period that outlasts its slot is always
// the last, so a state that the sandbox stayed in for long is never pruned early.
//
// Snapshots within the first tier are all kept, except for those of steps, which may come by the thousand. So are the
// snapshots of agent turns.
func (s Schedule) keptFor(
	periods []sandbox.Period, byID map[string]*sandbox.Snapshot, now time.Time, retention time.Duration,
) []string {
	var kept []string
	filled := map[slot]bool{}
	// A snapshot represents the sandbox's state until the next snapshot that is kept.
	supersededAt := now
	for _, period := range slices.Backward(periods) {
		age := now.Sub(supersededAt)
		if age > retention {
			break
		}
		snap := byID[period.Snapshot]
		if snap == nil || snap.Removed() {
			continue
		}

		tier := s.tierFor(age)
		current := slot{tier: tier, start: period.Since.Truncate(s[tier].Every).UnixNano(), hasMemory: snap.HasMemory()}
		alwaysKept := (age <= s[0].For && !snap.AtStep()) || snap.Reason == sandbox.ForTurn
		if filled[current] && !alwaysKept {
			continue
		}

		kept = append(kept, snap.ID)
		// A user may delete a requested snapshot at any time, so it must not displace an automatic snapshot.
		if snap.Reason != sandbox.Requested {
			filled[current] = true
			supersededAt = period.Since
		}
	}
	return kept
}

// tierFor returns the index of the tier that covers an age. The last tier extends to the end of the retention.
func (s Schedule) tierFor(age time.Duration) int {
	tier := 0
	for tier < len(s)-1 && age > s[tier].For {
		tier++
	}
	return tier
}
