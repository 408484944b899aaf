package output

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// RelativeTime formats t like "5m ago" or "in 3d". It returns "" for nil.
func RelativeTime(t *time.Time) string {
	if t == nil {
		return ""
	}
	elapsed := time.Since(*t)
	if elapsed < 0 {
		return "in " + roughDuration(-elapsed)
	}
	return roughDuration(elapsed) + " ago"
}

func roughDuration(d time.Duration) string {
	switch {
	case d >= 48*time.Hour:
		return fmt.Sprintf("%.0fd", d.Hours()/24)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%.0fh", d.Hours())
	case d >= 2*time.Minute:
		return fmt.Sprintf("%.0fm", d.Minutes())
	default:
		return fmt.Sprintf("%.0fs", d.Seconds())
	}
}

// LocalTime formats t in this machine's time zone, to the second.
func LocalTime(t time.Time) string { return t.Local().Format(time.DateTime) }

// Timestamp formats t both ways, like "2026-01-31 09:00:00 (5m ago)".
func Timestamp(t time.Time) string { return fmt.Sprintf("%s (%s)", LocalTime(t), RelativeTime(&t)) }

// Duration formats d in the largest unit that divides it: 7d rather than 168h0m0s.
func Duration(d paddock.Duration) string {
	switch {
	case d <= 0 || d%paddock.Minute != 0:
		return d.String()
	case d%paddock.Day == 0:
		return fmt.Sprintf("%dd", int64(d/paddock.Day))
	case d%paddock.Hour == 0:
		return fmt.Sprintf("%dh", int64(d/paddock.Hour))
	default:
		return fmt.Sprintf("%dm", int64(d/paddock.Minute))
	}
}

// Money formats an amount with two decimal places, or four if it is below 1 and might otherwise look like zero.
func Money(amount float64) string {
	if amount != 0 && math.Abs(amount) < 1 {
		return strconv.FormatFloat(amount, 'f', 4, 64)
	}
	return strconv.FormatFloat(amount, 'f', 2, 64)
}

// Labels formats labels like "a=1,b=2", sorted by key.
func Labels(labels map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		pairs = append(pairs, key+"="+labels[key])
	}
	return strings.Join(pairs, ",")
}

// Truncate cuts text to at most length characters, marking a cut with an ellipsis.
func Truncate(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return text
}

// BarSteps is the width of the progress bars that Bar draws.
const BarSteps = 20

// Bar draws a progress bar for a log file, with so many of its BarSteps filled.
func Bar(filled int) string { return fmt.Sprintf("[%-*s]", BarSteps, strings.Repeat("#", filled)) }
