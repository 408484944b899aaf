// Package workloads has programs that write SQLite, PostgreSQL and git inside a sandbox, and that check what a crash
// has left of them. workloads.py describes them.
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

// Set is some workloads in one directory of a sandbox.
type Set struct {
	Dir   string
	Kinds []string
}

// All returns a set of every kind.
func All(dir string) Set { return Set{dir, []string{SQLiteJournal, SQLiteWAL, Git, Postgres}} }

// Only returns some kinds of a set.
func (s Set) Only(kinds ...string) Set { return Set{s.Dir, kinds} }

func (s Set) arguments(action string, options []string) []string {
	return append(append([]string{action, s.Dir}, s.Kinds...), options...)
}

func (s Set) command(action string, options []string) paddock.CommandRequest {
	return paddock.CommandRequest{Argv: append([]string{"python3", "-c", script}, s.arguments(action, options)...)}
}

// Create is the command that makes the databases and the repository.
func (s Set) Create(options ...string) paddock.CommandRequest { return s.command("create", options) }

// Write is the background command that commits to all of them. It prints "writing KIND" at each one's first commit.
func (s Set) Write(options ...string) paddock.CommandRequest {
	req := s.command("write", options)
	req.Background = true
	return req
}

// Check is the command that recovers and verifies them. Commits reads its result.
func (s Set) Check() paddock.CommandRequest { return s.command("check", nil) }

// Commits returns how many commits each kind has had, or what the check found to be corrupt.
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
