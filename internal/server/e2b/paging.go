package e2b

import (
	"math"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/database"
)

const (
	defaultPageSize = 100
	maxPageSize     = 1000
)

// listing pages through records that are ordered by time and ID.
type listing[T any] struct {
	// fetch returns the records after the page's start. It returns none at the end of the list.
	fetch func(database.Page) ([]T, error)
	// sortKey returns a record's position in the list.
	sortKey func(T) (time.Time, string)
	// filter, if set, selects the records to return.
	filter func(T) bool
}

// page returns the page that a call asks for. If there are more records, it sets the reply's X-Next-Token header.
func (l listing[T]) page(c *call) ([]T, error) {
	limit, err := c.queryInt("limit", defaultPageSize, maxPageSize)
	if err != nil {
		return nil, err
	}
	size := int(limit)
	if size == 0 {
		size = defaultPageSize
	}

	// An extra record shows whether there is a next page.
	records, err := l.collect(c.query("nextToken"), size+1)
	if err != nil {
		return nil, err
	}
	if len(records) > size {
		records = records[:size]
		c.w.Header().Set("X-Next-Token", middleware.FormatCursor(l.sortKey(records[size-1])))
	}
	return records, nil
}

func (l listing[T]) all() ([]T, error) { return l.collect("", math.MaxInt) }

// collect fetches the records after a cursor, until at least count have passed the filter or the list ends.
func (l listing[T]) collect(cursor string, count int) ([]T, error) {
	page, ok := middleware.ParseCursor(cursor, min(max(count, defaultPageSize), maxPageSize))
	if !ok {
		return nil, errdefs.New(errdefs.Invalid, "nextToken is invalid").
			WithHint("pass the X-Next-Token header of the previous page unchanged")
	}

	var selected []T
	for len(selected) < count {
		records, err := l.fetch(page)
		if err != nil {
			return nil, err
		}
		if len(records) == 0 {
			break
		}
		for _, record := range records {
			if l.filter == nil || l.filter(record) {
				selected = append(selected, record)
			}
		}
		page.AfterTime, page.AfterID = l.sortKey(records[len(records)-1])
	}
	return selected, nil
}
