package paddock

import (
	"context"
	"net/url"
)

// Page is one page of a list. The client's list methods fetch every page for you.
type Page[T any] struct {
	Items      []T    `json:"items" nullable:"false"`
	NextCursor string `json:"next_cursor,omitempty" doc:"The cursor for the next page. Absent on the last page."`
}

// list fetches every page of a list.
func list[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	items := []T{}
	for {
		page, err := fetch[Page[T]](ctx, c, get(path).withQuery(query))
		if err != nil {
			return nil, err
		}
		items = append(items, page.Items...)
		if page.NextCursor == "" {
			return items, nil
		}
		query.Set("cursor", page.NextCursor)
	}
}
