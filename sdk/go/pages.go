package paddock

import (
	"context"
	"net/http"
	"net/url"
)

// Page is one page of a list. The client's methods fetch them all.
type Page[T any] struct {
	Items      []T    `json:"items" nullable:"false"`
	NextCursor string `json:"next_cursor,omitempty" doc:"Pass it as cursor to get the next page; absent on the last"`
}

func list[T any](ctx context.Context, c *Client, path string, query url.Values) ([]T, error) {
	items := []T{}
	for {
		page, err := fetch[Page[T]](ctx, c, request{method: http.MethodGet, path: path, query: query})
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

// params builds a query from pairs of name and value, leaving out empty values.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for ; len(pairs) >= 2; pairs = pairs[2:] {
		if pairs[1] != "" {
			query.Set(pairs[0], pairs[1])
		}
	}
	return query
}
