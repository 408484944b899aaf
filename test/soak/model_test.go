//go:build soak

package soak

import (
	"fmt"
	"slices"
	"time"
)

// logState is one possible content of a sandbox's log file. Each piece of work appends a line to the file.
type logState struct {
	lines []string
	// saved is the number of lines that must survive a crash.
	saved int
}

// expectation is a client's model of the log file. It has several states while the outcome of a call is unknown.
type expectation struct {
	states []logState
	// recovered is the time of the latest recovery that the sandbox has reported.
	recovered time.Time
}

// append adds work to the model. If certain is false, the work may or may not have been done.
func (e *expectation) append(work string, certain bool) {
	var next []logState
	for _, p := range e.states {
		next = append(next, logState{append(slices.Clip(p.lines), work), p.saved})
		if !certain {
			next = append(next, p)
		}
	}
	e.states = next
}

// explain returns the state that accounts for the observed lines. Lines may only be missing if the sandbox reports a
// new recovery, and then only lines that were not saved.
func (e *expectation) explain(lines []string, recovered time.Time) (logState, error) {
	for _, p := range e.states {
		if slices.Equal(lines, p.lines) {
			return logState{lines, p.saved}, nil
		}
	}
	if !recovered.Equal(e.recovered) {
		for _, p := range e.states {
			if p.recoversTo(lines) {
				return logState{lines, p.saved}, nil
			}
		}
	}
	err := fmt.Errorf("it has %v and last recovered at %v, and should have one of %+v", lines, recovered, *e)
	return logState{lines: lines}, err
}

// recoversTo reports whether a crash in this state could leave the given lines.
func (p logState) recoversTo(lines []string) bool {
	if len(lines) >= p.saved && isPrefix(lines, p.lines) {
		return true
	}

	// The latest piece of work may have been done after the recovery.
	last := len(lines) - 1
	return last >= p.saved && last < len(p.lines) &&
		lines[last] == p.lines[len(p.lines)-1] && isPrefix(lines[:last], p.lines)
}

func isPrefix(part, whole []string) bool {
	return len(part) <= len(whole) && slices.Equal(part, whole[:len(part)])
}
