package middleware

import (
	"encoding/base64"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/storage/database"
)

// FormatCursor returns the cursor for the page that follows a record, in a list that is ordered by time and ID.
func FormatCursor(at time.Time, id string) string {
	return base64.RawURLEncoding.EncodeToString(fmt.Appendf(nil, "%d %s", at.UnixMicro(), id))
}

// ParseCursor returns the page that starts at a cursor, and reports whether the cursor is valid. An empty cursor
// selects the first page.
func ParseCursor(cursor string, limit int) (page database.Page, ok bool) {
	page.Limit = limit
	if cursor == "" {
		return page, true
	}
	var micros int64
	position, _ := base64.RawURLEncoding.DecodeString(cursor) // Sscan rejects what did not decode
	_, err := fmt.Sscan(string(position), &micros, &page.AfterID)
	page.AfterTime = time.UnixMicro(micros)
	return page, err == nil
}
