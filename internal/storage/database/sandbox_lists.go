package database

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// SandboxFilter selects sandboxes. An empty field matches every sandbox.
type SandboxFilter struct {
	State  sandbox.State
	Labels map[string]string
	// Search has words, each of which must occur in the ID, the name, the template or a label's KEY=VALUE.
	Search  string
	Lineage string
	// Since is the earliest creation time.
	Since time.Time
	// NewestFirst reverses the order. A page then continues with the sandboxes that are older than its cursor.
	NewestFirst bool
}

// byLabelIndex rewrites a page clause to use the copies of created_at and id that are in sandbox_labels.
var byLabelIndex = strings.NewReplacer("created_at", "labelled_at", " id", " labelled")

// Sandboxes lists a team's sandboxes, without the deleted ones.
func (db *DB) Sandboxes(ctx context.Context, team string, f SandboxFilter, page Page) ([]*sandbox.Sandbox, error) {
	// PostgreSQL starts its index scan at the page's cursor, even if Since is the tighter bound.
	if !f.NewestFirst && f.Since.After(page.AfterTime) {
		page.AfterTime = f.Since
		page.AfterID = ""
	}
	order, args := page.inOrder(f.NewestFirst)
	ofTeam := `team_id = ` + args.add(team)
	order = `created_at >= ` + args.add(micros(f.Since)) + ` AND` + order

	from := `sandboxes`
	where := conditions{`deleted_at = 0`, ofTeam}
	for i, key := range slices.Sorted(maps.Keys(f.Labels)) {
		labelRows := ` FROM sandbox_labels WHERE ` + ofTeam +
			` AND key = ` + args.add(key) + ` AND value = ` + args.add(f.Labels[key])
		if i > 0 {
			where.add(`EXISTS (SELECT 1` + labelRows + ` AND sandbox_id = id)`)
			continue
		}
		// The first label drives the query. Its index lists its sandboxes in page order, so a page costs the same
		// however many sandboxes have or lack the label.
		from += ` JOIN (SELECT sandbox_id AS labelled, created_at AS labelled_at` + labelRows +
			`) AS label ON labelled = id`
		order = byLabelIndex.Replace(order)
	}
	if f.State != "" {
		where.add(`state = ` + args.add(f.State))
	}
	if f.Lineage != "" {
		where.add(`lineage = ` + args.add(f.Lineage))
	}
	for _, pattern := range searchPatterns(f.Search) {
		where.add(like(`words`, args.add(pattern)))
	}
	where.add(order)

	return db.readSandboxes(ctx, `SELECT `+sandboxSelectList+` FROM `+from+` WHERE `+where.sql(), args...)
}

// LiveSandboxes lists the sandboxes of every team that should have a runner.
func (db *DB) LiveSandboxes(ctx context.Context) ([]*sandbox.Sandbox, error) {
	return db.readSandboxes(ctx, selectSandboxes+isLive)
}

// ExpiringSandboxes lists the sandboxes of every team that have a lifetime, starting with the first to expire.
func (db *DB) ExpiringSandboxes(ctx context.Context, limit int) ([]*sandbox.Sandbox, error) {
	return db.readSandboxes(ctx, selectSandboxes+`deleted_at = 0 AND expires_at > 0 ORDER BY expires_at LIMIT $1`, limit)
}

// CountSandboxes counts the sandboxes of every team by state.
func (db *DB) CountSandboxes(ctx context.Context) (map[string]int64, error) {
	counts := map[string]int64{}
	collect := func(scan row) error {
		var state string
		var count int64
		err := scan(&state, &count)
		counts[state] = count
		return err
	}
	err := db.read(ctx, func(ctx context.Context) error {
		return forEachRow(ctx, db.reader, collect,
			`SELECT state, count(*) FROM sandboxes WHERE deleted_at = 0 GROUP BY state`)
	})
	return counts, err
}

// searchText returns the words column, which is the text that a search looks in.
func searchText(sb *sandbox.Sandbox) string {
	words := []string{sb.ID, sb.Name, sb.Template}
	for _, key := range slices.Sorted(maps.Keys(sb.Labels)) {
		words = append(words, key+"="+sb.Labels[key])
	}
	return lowerASCII(strings.Join(words, " "))
}

// insertLabels adds the rows that lists filter by. A deleted sandbox has none.
func insertLabels(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	if len(sb.Labels) == 0 || sb.Deleted() {
		return nil
	}

	args := params{sb.ID, sb.Team, micros(sb.CreatedAt)}
	var rows []string
	for key, value := range sb.Labels {
		rows = append(rows, `($1, $2, $3, `+args.add(key)+`, `+args.add(value)+`)`)
	}
	const insert = `INSERT INTO sandbox_labels (sandbox_id, team_id, created_at, key, value) VALUES `
	return exec(ctx, tx, insert+strings.Join(rows, ", "), args...)
}

func updateLabels(ctx context.Context, tx transaction, sb *sandbox.Sandbox) error {
	// Most updates change no label, and a read is cheaper than rewriting the rows.
	if !sb.Deleted() {
		stored, err := storedLabels(ctx, tx, sb.ID)
		if err != nil {
			return err
		}
		if maps.Equal(stored, sb.Labels) {
			return nil
		}
	}

	if err := exec(ctx, tx, `DELETE FROM sandbox_labels WHERE sandbox_id = $1`, sb.ID); err != nil {
		return err
	}
	return insertLabels(ctx, tx, sb)
}

func storedLabels(ctx context.Context, tx transaction, sandboxID string) (map[string]string, error) {
	labels := map[string]string{}
	collect := func(scan row) error {
		var key, value string
		err := scan(&key, &value)
		labels[key] = value
		return err
	}
	err := forEachRow(ctx, tx, collect, `SELECT key, value FROM sandbox_labels WHERE sandbox_id = $1`, sandboxID)
	return labels, err
}
