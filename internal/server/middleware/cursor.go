package middleware

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// Cursor names the place after a record, in a list by time and ID.
func Cursor(at time.Time, id string) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", at.UnixMicro(), id))
}

// PageAt returns the page that a cursor begins, or with none the first.
func PageAt(cursor string, limit int) (page database.Page, ok bool) {
	page.Limit = limit
	if cursor == "" {
		return page, true
	}
	var micros int64
	position, _ := base64.RawURLEncoding.DecodeString(cursor)
	_, err := fmt.Sscan(string(position), &micros, &page.AfterID)
	page.AfterTime = time.UnixMicro(micros)
	return page, err == nil
}
