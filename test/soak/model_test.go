//go:build soak

package soak

import (
	"fmt"
	"slices"
	"time"
)

// past is one thing that a sandbox's log file may be. Each piece of work adds a line to it.
type past struct {
	lines []string
	// saved is how many of them no death may take.
	saved int
}

// expectation has several pasts while the outcome of a call is not known.
type expectation struct {
	pasts []past
	// recovered is when the sandbox last said that it had come back from a death.
	recovered time.Time
}

// append adds work that has been done, or with sure unset may have been.
func (e *expectation) append(work string, sure bool) {
	var next []past
	for _, p := range e.pasts {
		next = append(next, past{append(slices.Clip(p.lines), work), p.saved})
		if !sure {
			next = append(next, p)
		}
	}
	e.pasts = next
}

// explain returns the past that some lines are. Only a sandbox that says it has died may have lost any, and only those that were not saved.
func (e *expectation) explain(lines []string, recovered time.Time) (past, error) {
	for _, p := range e.pasts {
		if slices.Equal(lines, p.lines) {
			return past{lines, p.saved}, nil
		}
	}
	for _, p := range e.pasts {
		if !recovered.Equal(e.recovered) && len(lines) >= p.saved && isPrefix(lines, p.lines) {
			return past{lines, p.saved}, nil
		}
		// The last piece of work may have come after the recovery.
		if n := len(
			lines,
		) - 1; !recovered.Equal(e.recovered) && n >= p.saved && n < len(p.lines) && lines[n] == p.lines[len(p.lines)-1] &&
			isPrefix(lines[:n], p.lines) {
			return past{lines, p.saved}, nil
		}
	}
	return past{
			lines: lines,
		}, fmt.Errorf(
			"it has %v and last recovered at %v, and should have one of %+v",
			lines,
			recovered,
			*e,
		)
}

func isPrefix(part, whole []string) bool {
	return len(part) <= len(whole) && slices.Equal(part, whole[:len(part)])
}
