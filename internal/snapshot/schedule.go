package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/paddock-run/paddock/internal/sandbox"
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

// Retention is the age at which the last automatic snapshot goes.
func (s Schedule) Retention() time.Duration {
	s = s.orDefault()
	return s[len(s)-1].For
}

// Spent picks, from snapshots that are oldest first, the automatic ones that are no longer kept.
// retention, unless zero, replaces the age at which the last of them goes.
func (s Schedule) Spent(snapshots []*sandbox.Snapshot, now time.Time, retention time.Duration) (spent []*sandbox.Snapshot) {
	s, retention = s.orDefault(), cmp.Or(retention, s.Retention())
	// Checkpoints have slots of their own, or each would lose its slot to the files of a minute later.
	type slot struct {
		sandbox string
		memory  bool
		tier    int
		start   int64
	}
	taken := map[slot]bool{}
	for _, snap := range slices.Backward(snapshots) {
		age, tier := now.Sub(snap.CreatedAt), 0
		for tier < len(s)-1 && age > s[tier].For {
			tier++
		}
		at := slot{snap.Sandbox, snap.HasMemory(), tier, snap.CreatedAt.Truncate(s[tier].Every).UnixNano()}
		switch {
		case snap.Removed():
			spent = append(spent, snap)
		case snap.Reason == sandbox.Requested || snap.Pending:
		case age > retention:
			spent = append(spent, snap)
		case snap.Reason == sandbox.ForRewind || snap.Reason == sandbox.ForTurn || age <= s[0].For:
		case taken[at]:
			spent = append(spent, snap)
		default:
			taken[at] = true
		}
	}
	return spent
}
