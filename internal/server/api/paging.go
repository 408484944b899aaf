package api

import (
	"encoding/base64"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Paging is the query of a list.
type Paging struct {
	Cursor string `query:"cursor" doc:"The next_cursor of the page before"`
	Limit  int    `query:"limit" default:"200" minimum:"1" maximum:"1000"`
}

// Ordering is the direction of a list by time.
type Ordering struct {
	Order string `query:"order" enum:"oldest,newest" default:"oldest" doc:"Which come first"`
}

func (o Ordering) backward() bool { return o.Order == "newest" }

func encodeCursor(position []byte) string { return base64.RawURLEncoding.EncodeToString(position) }

func (p Paging) position() ([]byte, error) {
	position, err := base64.RawURLEncoding.DecodeString(p.Cursor)
	if err != nil {
		return nil, errCursor()
	}
	return position, nil
}

func errCursor() error {
	return errdefs.New(errdefs.Invalid, "the cursor is not one of this list").WithHint("pass next_cursor as it came")
}

// pageOf fetches one page of records. key returns what they are ordered by.
func pageOf[From, To any](p Paging, fetch func(database.Page) ([]From, error), key func(From) (time.Time, string), convert func(From) To) (*reply[paddock.Page[To]], error) {
	page, ok := middleware.PageAt(p.Cursor, p.Limit+1) // one more tells whether there is a next page
	if !ok {
		return nil, errCursor()
	}
	records, err := fetch(page)
	if err != nil {
		return nil, err
	}
	out := wholeList(convert)(records[:min(len(records), p.Limit)])
	if len(records) > p.Limit {
		out.NextCursor = middleware.Cursor(key(records[p.Limit-1]))
	}
	return &reply[paddock.Page[To]]{Body: out}, nil
}

// wholeList converts a list that always fits in one page.
func wholeList[From, To any](convert func(From) To) func([]From) paddock.Page[To] {
	return func(records []From) paddock.Page[To] { return paddock.Page[To]{Items: each(records, convert)} }
}

// each converts a list, into one that is never nil.
func each[From, To any](records []From, convert func(From) To) []To {
	items := make([]To, len(records))
	for i, record := range records {
		items[i] = convert(record)
	}
	return items
}

func optionalTime(t time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return &t
}

// body returns a request's optional body, or an empty one.
func body[T any](optional *T) T {
	if optional == nil {
		optional = new(T)
	}
	return *optional
}
