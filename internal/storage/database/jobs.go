package database

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Job is a turn, a batch or a GPU lease. The store knows nothing of what it has done.
type Job struct {
	ID, Team, Kind string
	// Key is the API key that it acts as.
	Key string
	// A job that has a Lineage goes with the last sandbox of that. One that has a Session is given the next Number in it.
	Sandbox, Lineage, Session string
	Number                    int64
	Name                      string
	// Claim is something that no other job may have at the same time.
	Claim string
	// Entries is the length of its log.
	Entries            int64
	Version            int64
	CreatedAt, EndedAt time.Time
	Ciphertext         []byte
}

// Ended reports whether it has.
func (j *Job) Ended() bool { return !j.EndedAt.IsZero() }

// JobEntries is a run of a job's log, up to the entry Last. With 0, it is the job's request.
type JobEntries struct {
	Last       int64
	Ciphertext []byte
}

const selectJobs = `SELECT id, team_id, kind, key_id, sandbox_id, lineage, session, number, name, claim, entries, version, created_at, ended_at, progress FROM jobs WHERE `

func scanJob(rows *sql.Rows) (*Job, error) {
	var j Job
	return &j, rows.Scan(&j.ID, &j.Team, &j.Kind, &j.Key, &j.Sandbox, &j.Lineage, &j.Session, &j.Number, &j.Name, &j.Claim,
		&j.Entries, &j.Version, into{&j.CreatedAt}, into{&j.EndedAt}, &j.Ciphertext)
}

// InsertJob sets the job's number and time, so that both follow the order of the commits. It fails with ErrExists if the ID is taken.
func (s *DB) InsertJob(ctx context.Context, j *Job, log []JobEntries, events ...*audit.Event) error {
	return s.transact(ctx, of(j.Team), func(ctx context.Context, tx transaction) (err error) {
		j.CreatedAt = Now()
		if j.Session != "" {
			err = tx.QueryRowContext(ctx, `SELECT coalesce(max(number), 0) + 1 FROM jobs WHERE lineage = $1 AND lineage <> '' AND session = $2`, j.Lineage, j.Session).Scan(&j.Number)
		}
		if err == nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO jobs (id, team_id, kind, key_id, sandbox_id, lineage, session, number, name, claim, entries, version, created_at, ended_at, progress)
				VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, 0, $14)`,
				j.ID, j.Team, j.Kind, j.Key, j.Sandbox, j.Lineage, j.Session, j.Number, j.Name, j.Claim, j.Entries, j.Version, stamp(j.CreatedAt), j.Ciphertext)
		}
		if err != nil {
			return err
		}
		return appendEntries(ctx, tx, j.ID, log)
	}, events...)
}

func appendEntries(ctx context.Context, tx transaction, job string, log []JobEntries) (err error) {
	for i := 0; i < len(log) && err == nil; i++ {
		_, err = tx.ExecContext(ctx, `INSERT INTO job_entries (job_id, last, sealed) VALUES ($1, $2, $3)`, job, log[i].Last, log[i].Ciphertext)
	}
	return err
}

// UpdateJob writes a job and the next entries of its log, or neither. One that ends lets go of the snapshots that it holds.
// It fails with ErrStale if another write came since it was read, and with ErrExists if its claim is another's.
func (s *DB) UpdateJob(ctx context.Context, j *Job, log []JobEntries, events ...*audit.Event) error {
	err := s.transact(ctx, of(j.Team), func(ctx context.Context, tx transaction) error {
		err := changeOne(ctx, tx, ErrStale, `UPDATE jobs SET version = version + 1, claim = $3, entries = $4, ended_at = $5, progress = $6 WHERE id = $1 AND version = $2`,
			j.ID, j.Version, j.Claim, j.Entries, stamp(j.EndedAt), j.Ciphertext)
		if err == nil && j.Ended() {
			err = release(ctx, tx, j.ID)
		}
		if err != nil {
			return err
		}
		return appendEntries(ctx, tx, j.ID, log)
	}, events...)
	if err == nil {
		j.Version++
	}
	return err
}

// Job finds a team's job by ID.
func (s *DB) Job(ctx context.Context, team, id string) (*Job, error) {
	return one(ctx, s, scanJob, selectJobs+`id = $2 AND team_id = $1`, team, id)
}

// JobFilter selects the jobs of a kind. Other fields that are empty select all.
type JobFilter struct {
	Kind, Team                      string
	Sandbox, Lineage, Session, Name string
	Number                          int64
	Active                          bool
	// NewestFirst lists the newest first.
	NewestFirst bool
}

// Jobs lists some. A page with no limit has them all.
func (s *DB) Jobs(ctx context.Context, f JobFilter, page Page) ([]*Job, error) {
	page.Limit = cmp.Or(page.Limit, math.MaxInt32)
	order := page.either(f.NewestFirst)
	query := selectJobs + `kind = $4 AND`
	args := page.args(f.Kind)
	team := "team_id"
	if f.Sandbox+f.Lineage != "" || f.Active {
		team = "team_id || ''" // the concatenation keeps the planner off the whole team
	}
	for _, c := range [][2]string{{team, f.Team}, {"sandbox_id", f.Sandbox}, {"lineage", f.Lineage}, {"session", f.Session}, {"name", f.Name}} {
		if c[1] != "" {
			args = append(args, c[1])
			query += fmt.Sprintf(" %s = $%d AND %[1]s <> '' AND", c[0], len(args))
		}
	}
	if f.Number != 0 {
		args = append(args, f.Number)
		query += fmt.Sprintf(" number = $%d AND", len(args))
	}
	if f.Active {
		query += " ended_at = 0 AND"
	}
	return all(ctx, s, scanJob, query+order, args...)
}

// HasActiveJob reports whether a job that has not ended is about a sandbox.
func (s *DB) HasActiveJob(ctx context.Context, sandbox string) (engaged bool, err error) {
	err = s.row(ctx, `SELECT EXISTS (SELECT 1 FROM jobs WHERE sandbox_id = $1 AND sandbox_id <> '' AND ended_at = 0)`, sandbox).Scan(&engaged)
	return engaged, err
}

// JobLog returns the first runs of a job's log that end above an entry. Above -1, they begin with the request.
func (s *DB) JobLog(ctx context.Context, job string, after int64, limit int) ([]*JobEntries, error) {
	return all(ctx, s, func(rows *sql.Rows) (*JobEntries, error) {
		var e JobEntries
		return &e, rows.Scan(&e.Last, &e.Ciphertext)
	}, `SELECT last, sealed FROM job_entries WHERE job_id = $1 AND last > $2 ORDER BY last LIMIT $3`, job, after, limit)
}

// DeleteJob deletes one with its log. It fails with ErrHeld under a legal hold.
func (s *DB) DeleteJob(ctx context.Context, j *Job, events ...*audit.Event) error {
	return s.transact(ctx, of(j.Team), func(ctx context.Context, tx transaction) error {
		if err := checkHold(ctx, tx, j.Team); err != nil {
			return err
		}
		return changeOne(ctx, tx, ErrNotFound, `DELETE FROM jobs WHERE id = $1`, j.ID)
	}, events...)
}

// forgetJobs deletes those whose lineage has no sandbox left, but for those of a team under a legal hold.
func (s *DB) forgetJobs(ctx context.Context) error {
	const orphaned = ` lineage <> '' AND ended_at > 0 AND NOT EXISTS (SELECT 1 FROM sandboxes WHERE sandboxes.lineage = jobs.lineage)
		AND team_id NOT IN (SELECT id FROM teams WHERE ` + isHeld + `)`
	return s.sweep(ctx, synced, nil, func(ctx context.Context, tx transaction, id string) error {
		_, err := tx.ExecContext(ctx, `DELETE FROM jobs WHERE id = $1 AND`+orphaned, id)
		return err
	}, `SELECT team_id, id FROM jobs WHERE`+orphaned)
}
