package database

import (
	"context"
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// Job is the record of work that the server carries on by itself: a coding agent's turn, a batch or a GPU lease.
// Its progress and its log are encrypted by the caller, and are opaque to this package.
type Job struct {
	ID   string
	Team string
	Kind string
	// Key is the ID of the API key that the job acts as.
	Key     string
	Sandbox string
	// Lineage, if set, has the job deleted along with the lineage's last sandbox.
	Lineage string
	// Session, if set, has InsertJob give the job the next Number of that session within the lineage.
	Session string
	Number  int64
	Name    string
	// Claim names a resource, such as a GPU, that no other job may claim at the same time.
	Claim string
	// Entries is the number of entries in the job's log.
	Entries int64
	// Version rises with every write.
	Version   int64
	CreatedAt time.Time
	EndedAt   time.Time
	// Ciphertext is the job's encrypted progress.
	Ciphertext []byte
}

// Ended reports whether the job has finished.
func (j *Job) Ended() bool { return !j.EndedAt.IsZero() }

// JobEntries is a run of consecutive entries of a job's log.
type JobEntries struct {
	// Last is the number of the run's last entry. The run with Last 0 holds the job's request instead of entries.
	Last       int64
	Ciphertext []byte
}

var jobsTable = newTable("jobs", func(j *Job) []column {
	return []column{
		{"id", &j.ID},
		{"team_id", &j.Team},
		{"kind", &j.Kind},
		{"key_id", &j.Key},
		{"sandbox_id", &j.Sandbox},
		{"lineage", &j.Lineage},
		{"session", &j.Session},
		{"number", &j.Number},
		{"name", &j.Name},
		{"claim", &j.Claim},
		{"entries", &j.Entries},
		{"version", &j.Version},
		{"created_at", timeColumn{&j.CreatedAt}},
		{"ended_at", timeColumn{&j.EndedAt}},
		{"progress", &j.Ciphertext},
	}
})

// InsertJob adds an active job with the start of its log. It sets the job's Number and CreatedAt under the team's lock,
// so that both follow the order of the commits. It fails with ErrExists if the ID is taken.
func (db *DB) InsertJob(ctx context.Context, j *Job, log []JobEntries, events ...*audit.Event) error {
	return db.writeForTeam(ctx, j.Team, events, func(ctx context.Context, tx transaction) error {
		j.CreatedAt = Now()
		if j.Session != "" {
			const nextNumber = `SELECT coalesce(max(number), 0) + 1 FROM jobs
				WHERE lineage = $1 AND lineage <> '' AND session = $2`
			if err := queryRow(ctx, tx, nextNumber, j.Lineage, j.Session)(&j.Number); err != nil {
				return err
			}
		}

		active := *j
		active.EndedAt = time.Time{}
		if err := jobsTable.insert(ctx, tx, &active); err != nil {
			return err
		}
		return appendJobEntries(ctx, tx, j.ID, log)
	})
}

// UpdateJob atomically writes a job's progress and appends to its log. A job that has finished loses its pins.
// It fails with ErrStale if the job has been written since it was read, and with ErrExists if its claim is taken.
func (db *DB) UpdateJob(ctx context.Context, j *Job, log []JobEntries, events ...*audit.Event) error {
	const update = `UPDATE jobs SET version = version + 1, claim = $3, entries = $4, ended_at = $5, progress = $6
		WHERE id = $1 AND version = $2`
	err := db.writeForTeam(ctx, j.Team, events, func(ctx context.Context, tx transaction) error {
		err := execOne(ctx, tx, ErrStale, update, j.ID, j.Version, j.Claim, j.Entries, micros(j.EndedAt), j.Ciphertext)
		if err != nil {
			return err
		}
		if j.Ended() {
			if err := unpinAll(ctx, tx, j.ID); err != nil {
				return err
			}
		}
		return appendJobEntries(ctx, tx, j.ID, log)
	})
	if err != nil {
		return err
	}

	j.Version++
	return nil
}

func appendJobEntries(ctx context.Context, tx transaction, jobID string, log []JobEntries) error {
	const insert = `INSERT INTO job_entries (job_id, last, sealed) VALUES ($1, $2, $3)`
	for _, run := range log {
		if err := exec(ctx, tx, insert, jobID, run.Last, run.Ciphertext); err != nil {
			return err
		}
	}
	return nil
}

// Job finds a team's job by ID.
func (db *DB) Job(ctx context.Context, team, id string) (*Job, error) {
	return jobsTable.find(ctx, db, `id = $2 AND team_id = $1`, team, id)
}

// JobFilter selects the jobs of one Kind. Any other field that is empty matches every job.
type JobFilter struct {
	Kind    string
	Team    string
	Sandbox string
	Lineage string
	Session string
	Name    string
	Number  int64
	// Active selects only the jobs that have not finished.
	Active      bool
	NewestFirst bool
}

// Jobs lists the jobs that match a filter. A page whose Limit is 0 has all of them.
func (db *DB) Jobs(ctx context.Context, f JobFilter, page Page) ([]*Job, error) {
	if page.Limit == 0 {
		page.Limit = math.MaxInt32
	}
	order, args := page.inOrder(f.NewestFirst)
	where := conditions{`kind = ` + args.add(f.Kind)}
	match := func(expression, value string) {
		if value != "" {
			// Repeating the condition of the partial indexes lets the planner use them for any argument.
			where.add(expression + ` = ` + args.add(value) + ` AND ` + expression + ` <> ''`)
		}
	}

	if f.Sandbox != "" || f.Lineage != "" || f.Active {
		match(unindexedTeam, f.Team)
	} else {
		match(`team_id`, f.Team)
	}
	match(`sandbox_id`, f.Sandbox)
	match(`lineage`, f.Lineage)
	match(`session`, f.Session)
	match(`name`, f.Name)
	if f.Number != 0 {
		where.add(`number = ` + args.add(f.Number))
	}
	if f.Active {
		where.add(`ended_at = 0`)
	}
	where.add(order)
	return jobsTable.list(ctx, db, where.sql(), args...)
}

// HasActiveJob reports whether a sandbox has a job that has not finished.
func (db *DB) HasActiveJob(ctx context.Context, sandboxID string) (found bool, err error) {
	const anyActive = `SELECT EXISTS (SELECT 1 FROM jobs WHERE sandbox_id = $1 AND sandbox_id <> '' AND ended_at = 0)`
	err = db.readRow(ctx, anyActive, sandboxID)(&found)
	return found, err
}

// JobLog returns up to limit runs of a job's log that end after the given entry. With -1, the request comes first.
func (db *DB) JobLog(ctx context.Context, jobID string, after int64, limit int) ([]*JobEntries, error) {
	scanRun := func(scan row) (*JobEntries, error) {
		var run JobEntries
		err := scan(&run.Last, &run.Ciphertext)
		return &run, err
	}
	const runs = `SELECT last, sealed FROM job_entries WHERE job_id = $1 AND last > $2 ORDER BY last LIMIT $3`
	return readAll(ctx, db, scanRun, runs, jobID, after, limit)
}

// DeleteJob deletes a job with its log. It fails with ErrLegalHold under a legal hold.
func (db *DB) DeleteJob(ctx context.Context, j *Job, events ...*audit.Event) error {
	return db.writeForTeam(ctx, j.Team, events, func(ctx context.Context, tx transaction) error {
		if err := checkNoLegalHold(ctx, tx, j.Team); err != nil {
			return err
		}
		return execOne(ctx, tx, ErrNotFound, `DELETE FROM jobs WHERE id = $1`, j.ID)
	})
}
