package database

import (
	"context"
	"database/sql"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// SandboxFilter selects sandboxes. Empty fields select all.
type SandboxFilter struct {
	State  sandbox.State
	Labels map[string]string
	// Search has words, each of which must be in the ID, the name, the template or a label's KEY=VALUE.
	Search  string
	Lineage string
	// Since is the earliest creation.
	Since time.Time
	// NewestFirst lists the newest first, from before the page's record if it has one.
	NewestFirst bool
}

// Sandboxes lists a team's sandboxes.
func (s *DB) Sandboxes(ctx context.Context, team string, filter SandboxFilter, page Page) ([]*sandbox.Sandbox, error) {
	// PostgreSQL starts its scan at the page's bound, even if the other is later.
	if !filter.NewestFirst && filter.Since.After(page.AfterTime) {
		page.AfterTime = filter.Since
		page.AfterID = ""
	}
	order := ` created_at >= $5 AND` + page.either(filter.NewestFirst)
	args := page.args(team, stamp(filter.Since))
	place := func(value any) int {
		args = append(args, value)
		return len(args)
	}
	from := ` FROM sandboxes`
	where := ` WHERE deleted_at = 0 AND team_id = $4 AND`
	for i, key := range slices.Sorted(maps.Keys(filter.Labels)) {
		rows := fmt.Sprintf(` FROM sandbox_labels WHERE team_id = $4 AND key = $%d AND value = $%d`, place(key), place(filter.Labels[key]))
		if i > 0 {
			where += ` EXISTS (SELECT 1` + rows + ` AND sandbox_id = id) AND`
			continue
		}
		// A label's index has its sandboxes in order, so a page costs the same however many have it, or lack it.
		from += ` JOIN (SELECT sandbox_id AS labelled, created_at AS labelled_at` + rows + `) AS label ON labelled = id`
		order = strings.NewReplacer("created_at", "labelled_at", " id", " labelled").Replace(order)
	}
	if filter.State != "" {
		where += fmt.Sprintf(` state = $%d AND`, place(filter.State))
	}
	if filter.Lineage != "" {
		where += fmt.Sprintf(` lineage = $%d AND`, place(filter.Lineage))
	}
	for _, word := range containing(filter.Search) {
		where += fmt.Sprintf(` words LIKE $%d ESCAPE '\' AND`, place(word))
	}
	return s.allSandboxes(ctx, `SELECT `+sandboxColumns+from+where+order, args...)
}

// wordsOf is the column that a search looks in.
func wordsOf(box *sandbox.Sandbox) string {
	words := []string{box.ID, box.Name, box.Template}
	for _, key := range slices.Sorted(maps.Keys(box.Labels)) {
		words = append(words, key+"="+box.Labels[key])
	}
	return lowerASCII(strings.Join(words, " "))
}

// insertLabels makes the rows that lists go by, which a deleted sandbox does not have.
func insertLabels(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	if len(box.Labels) == 0 || box.Deleted() {
		return nil
	}
	var rows []string
	args := []any{box.ID, box.Team, stamp(box.CreatedAt)}
	for key, value := range box.Labels {
		args = append(args, key, value)
		rows = append(rows, fmt.Sprintf(`($1, $2, $3, $%d, $%d)`, len(args)-1, len(args)))
	}
	_, err := tx.ExecContext(ctx, `INSERT INTO sandbox_labels (sandbox_id, team_id, created_at, key, value) VALUES `+strings.Join(rows, ", "), args...)
	return err
}

// updateLabels reads first, since most steps change no label.
func updateLabels(ctx context.Context, tx transaction, box *sandbox.Sandbox) error {
	const rows = ` FROM sandbox_labels WHERE sandbox_id = $1`
	if !box.Deleted() {
		stored := map[string]string{}
		_, err := query(ctx, tx, func(rows *sql.Rows) (*string, error) {
			var key, value string
			err := rows.Scan(&key, &value)
			stored[key] = value
			return &key, err
		}, `SELECT key, value`+rows, box.ID)
		if err != nil || maps.Equal(stored, box.Labels) {
			return err
		}
	}
	if _, err := tx.ExecContext(ctx, `DELETE`+rows, box.ID); err != nil {
		return err
	}
	return insertLabels(ctx, tx, box)
}
