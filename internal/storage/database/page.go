package database

import (
	"math"
	"time"
)

// Page selects up to Limit records that follow the record with a creation time and an ID.
// Records are listed oldest first, unless a filter asks for the newest first.
type Page struct {
	AfterTime time.Time
	AfterID   string
	Limit     int
}

// pageClause ends a WHERE clause. Its arguments are the first three of Page.args.
const pageClause = ` (created_at, id) > ($1, $2) ORDER BY created_at, id LIMIT $3`

// args returns the arguments of pageClause, followed by the query's own from $4 on.
func (p Page) args(more ...any) params {
	return append(params{micros(p.AfterTime), p.AfterID, p.Limit}, more...)
}

// inOrder returns pageClause and its arguments, or their equivalents for listing the newest first.
func (p Page) inOrder(newestFirst bool) (clause string, args params) {
	if !newestFirst {
		return pageClause, p.args()
	}
	if p.AfterTime.IsZero() {
		p.AfterTime = time.UnixMicro(math.MaxInt64)
	}
	return ` (created_at, id) < ($1, $2) ORDER BY created_at DESC, id DESC LIMIT $3`, p.args()
}
