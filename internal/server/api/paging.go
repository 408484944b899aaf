package api

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Paging selects one page of a list.
type Paging struct {
	Cursor string `query:"cursor" doc:"The next_cursor of the previous page"`
	Limit  int    `query:"limit" default:"200" minimum:"1" maximum:"1000" doc:"The most items to return"`
}

// Ordering selects the direction of a list that is ordered by time.
type Ordering struct {
	Order string `query:"order" enum:"oldest,newest" default:"oldest" doc:"Whether the oldest or the newest items come first"`
}

func (o Ordering) newestFirst() bool { return o.Order == "newest" }

// encodeCursor makes a cursor from a position, whose meaning depends on the list.
func encodeCursor(position []byte) string { return base64.RawURLEncoding.EncodeToString(position) }

// position is the inverse of encodeCursor.
func (p Paging) position() ([]byte, error) {
	position, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return nil, errBadCursor()
	}
	return position, nil
}

// skip reads the cursor of a list that never changes, and returns how many items to skip. Any further fields of the
// cursor are scanned into extra.
func (p Paging) skip(extra ...any) (int, error) {
	if p.Cursor == "" {
		return 0, nil
	}
	position, err := p.position()
	if err != nil {
		return 0, err
	}
	var count int
	if _, err := fmt.Sscan(string(position), append([]any{&count}, extra...)...); err != nil || count < 0 {
		return 0, errBadCursor()
	}
	return count, nil
}

func errBadCursor() error {
	return errdefs.New(errdefs.Invalid, "the cursor does not belong to this list").
		WithHint("pass the previous page's next_cursor unchanged")
}

// respondPage responds with one page of a list of database records. sortKey returns what the records are ordered by.
func respondPage[From, To any](
	paging Paging,
	fetch func(database.Page) ([]From, error),
	sortKey func(From) (time.Time, string),
	convert func(From) To,
) (*pageResponse[To], error) {
	// Fetching one extra record shows whether there is a next page.
	query, ok := middleware.ParseCursor(paging.Cursor, paging.Limit+1)
	if !ok {
		return nil, errBadCursor()
	}
	records, err := fetch(query)
	if err != nil {
		return nil, err
	}

	var page paddock.Page[To]
	if len(records) > paging.Limit {
		records = records[:paging.Limit]
		page.NextCursor = middleware.FormatCursor(sortKey(records[len(records)-1]))
	}
	page.Items = convertAll(records, convert)
	return &pageResponse[To]{Body: page}, nil
}
