// Package workloads provides programs that write to SQLite, PostgreSQL and git inside a sandbox, and that check the
// data after a crash. workloads.py describes them.
package workloads

import (
	_ "embed"
	"encoding/json"
	"fmt"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

//go:embed workloads.py
var script string

// The kinds of workload. Postgres needs a sandbox from BuildTemplate's template.
const (
	SQLiteJournal = "sqlite-delete"
	SQLiteWAL     = "sqlite-wal"
	Git           = "git"
	Postgres      = "postgres"
)

// Set is a group of workloads in one directory of a sandbox.
type Set struct {
	Dir   string
	Kinds []string
}

// All returns a set of every kind.
func All(dir string) Set { return Set{dir, []string{SQLiteJournal, SQLiteWAL, Git, Postgres}} }

// Only returns a set of just the given kinds, in the same directory.
func (s Set) Only(kinds ...string) Set { return Set{s.Dir, kinds} }

func (s Set) arguments(action string, options []string) []string {
	return append(append([]string{action, s.Dir}, s.Kinds...), options...)
}

func (s Set) command(action string, options []string) paddock.CommandRequest {
	return paddock.CommandRequest{Argv: append([]string{"python3", "-c", script}, s.arguments(action, options)...)}
}

// Create returns the command that creates the databases and the repository.
func (s Set) Create(options ...string) paddock.CommandRequest { return s.command("create", options) }

// Write returns the background command that commits to every workload. It prints "writing KIND" at each workload's
// first commit.
func (s Set) Write(options ...string) paddock.CommandRequest {
	req := s.command("write", options)
	req.Background = true
	return req
}

// Check returns the command that recovers and verifies every workload. Pass its result to Commits.
func (s Set) Check() paddock.CommandRequest { return s.command("check", nil) }

// Commits returns the number of commits of each kind, or an error that says what the check found to be corrupt.
func Commits(check *paddock.CommandInfo) (map[string]int, error) {
	if !check.OK() {
		return nil, fmt.Errorf("the check failed: %s%s", check.Stderr, check.Notice)
	}
	var commits map[string]int
	if err := json.Unmarshal([]byte(check.Stdout), &commits); err != nil {
		return nil, fmt.Errorf("read the check's output %q: %w", check.Stdout, err)
	}
	return commits, nil
}
