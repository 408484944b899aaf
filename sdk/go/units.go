package paddock

import (
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// Size is a number of bytes. In JSON it is a number, or a string for ParseSize.
type Size int64

// Units of Size.
const (
	KiB Size = 1 << (10 * (iota + 1))
	MiB
	GiB
	TiB
)

const decimal = `(\d+\.?\d*|\.\d+)`

var (
	sizePattern     = regexp.MustCompile(`^` + decimal + `\s*(?:([kmgt])i?)?(?:b|bytes?)?$`)
	durationPattern = regexp.MustCompile(`^` + decimal + `\s*([a-z]*)\s*`)
)

// ParseSize reads a size as people type it: 512m, 1.5GiB, 2 GB. Every unit is a
// power of 1024, as in Docker, and a bare number is bytes.
func ParseSize(text string) (Size, error) {
	match := sizePattern.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text)))
	if match == nil {
		return 0, fmt.Errorf("%.40q is not a size; write it like 512m or 1.5GiB", text)
	}
	n, _ := strconv.ParseFloat(match[1], 64)
	if match[2] != "" {
		n = math.Ldexp(n, 10*(strings.Index("kmgt", match[2])+1))
	}
	if n > 1<<53 {
		return 0, fmt.Errorf("the size %.40q is too large", text)
	}
	return Size(math.Round(n)), nil
}

// String rounds to a tenth of the largest unit that fits.
func (s Size) String() string {
	n := float64(s)
	unit := "B"
	for _, next := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n >= 1024 {
			n = n / 1024
			unit = next
		}
	}
	return strings.TrimSuffix(strconv.FormatFloat(n, 'f', 1, 64), ".0") + " " + unit
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = ParseSize(string(text))
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (s *Size) UnmarshalJSON(data []byte) error { return unmarshalUnit(data, s.UnmarshalText) }

// Duration is a span of time. In JSON it is a number of seconds, or a string for ParseDuration.
type Duration time.Duration

// Units of Duration.
const (
	Millisecond = Duration(time.Millisecond)
	Second      = Duration(time.Second)
	Minute      = Duration(time.Minute)
	Hour        = Duration(time.Hour)
	Day         = 24 * Hour

	maxDuration = 100 * 365 * Day
)

var durationUnits = map[string]Duration{
	"ms": Millisecond, "millisecond": Millisecond,
	"s": Second, "sec": Second, "second": Second,
	"m": Minute, "min": Minute, "minute": Minute,
	"h": Hour, "hr": Hour, "hour": Hour,
	"d": Day, "day": Day, "w": 7 * Day, "week": 7 * Day,
}

// ParseDuration reads a duration as people type it: 90s, 2d, 1h30m, 10 minutes.
// A bare number is seconds.
func ParseDuration(text string) (Duration, error) {
	var total float64
	rest := strings.ToLower(strings.TrimSpace(text))
	for first := true; first || rest != ""; first = false {
		match := durationPattern.FindStringSubmatch(rest)
		var unit Duration
		if match != nil {
			rest = rest[len(match[0]):]
			unit = durationUnits[match[2]]
			if unit == 0 && len(match[2]) > 2 {
				unit = durationUnits[strings.TrimSuffix(match[2], "s")]
			} else if match[2] == "" && first && rest == "" {
				unit = Second
			}
		}
		if unit == 0 {
			return 0, fmt.Errorf("%.40q is not a duration; write it like 90s, 1h30m or 2d", text)
		}
		n, _ := strconv.ParseFloat(match[1], 64)
		total += n * float64(unit)
	}
	if total > float64(maxDuration) {
		return 0, fmt.Errorf("the duration %.40q is over 100 years", text)
	}
	return Duration(math.Round(total)), nil
}

func (d Duration) String() string { return time.Duration(d).String() }

// MarshalJSON implements json.Marshaler.
func (d Duration) MarshalJSON() ([]byte, error) {
	return strconv.AppendFloat(nil, time.Duration(d).Seconds(), 'f', -1, 64), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (d *Duration) UnmarshalText(text []byte) (err error) {
	*d, err = ParseDuration(string(text))
	return err
}

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error { return unmarshalUnit(data, d.UnmarshalText) }

func unmarshalUnit(data []byte, parse func([]byte) error) error {
	var value any
	if err := json.Unmarshal(data, &value); err != nil {
		return err
	}
	switch value := value.(type) {
	case nil:
		return nil
	case string:
		return parse([]byte(value))
	case float64:
		return parse(strconv.AppendFloat(nil, value, 'f', -1, 64))
	}
	return parse(data)
}

// Mode is Unix permission bits. In JSON it is an octal string, such as "0644".
type Mode uint32

func (m Mode) String() string { return fmt.Sprintf("%04o", uint32(m)) }

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	n, err := strconv.ParseUint(strings.TrimPrefix(string(text), "0o"), 8, 12)
	if err != nil {
		return fmt.Errorf("%.40q is not a mode; write it in octal, like 644 or 0755", text)
	}
	*m = Mode(n)
	return nil
}
