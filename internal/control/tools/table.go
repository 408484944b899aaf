package tools

import (
	"encoding/json"
	"fmt"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// A model that needs more than this is better served by a narrower query than by a larger table.
const (
	maxTableRows  = 50
	maxValueRunes = 200
)

// table is a data frame or the result of a query. Its values stay raw, so that numbers keep the digits that the kernel
// wrote.
type table struct {
	paddock.Table

	Rows [][]json.RawMessage `json:"rows"`
}

var escapeTableCell = strings.NewReplacer("|", `\|`, "\n", `\n`, "\r", `\r`)

// markdown renders the table without padding, which would only cost tokens.
func (t *table) markdown() string {
	var text strings.Builder
	for _, column := range t.Columns {
		text.WriteString("|" + tableCell(column.Name))
	}
	text.WriteString("|\n" + strings.Repeat("|-", len(t.Columns)) + "|\n")

	shown := min(len(t.Rows), maxTableRows)
	for _, row := range t.Rows[:shown] {
		for _, raw := range row {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // a string loses its quotes, and any other value stays as JSON
			text.WriteString("|" + tableCell(value))
		}
		text.WriteString("|\n")
	}
	return text.String() + t.footer(shown)
}

func tableCell(value string) string {
	short := fmt.Sprintf("%.*s", maxValueRunes, value)
	if short != value {
		short += "…"
	}
	return escapeTableCell.Replace(short)
}

// footer says what is missing from a table of which some rows are shown.
func (t *table) footer(shown int) string {
	switch {
	case t.TotalRows == nil:
		return fmt.Sprintf("[The first %d of more than %d rows. Filter or aggregate to see others.]", shown, len(t.Rows))
	case *t.TotalRows > int64(shown):
		return fmt.Sprintf("[The first %d of %d rows. Filter or aggregate to see others.]", shown, *t.TotalRows)
	case t.Truncated:
		return fmt.Sprintf("[The first %d columns. Select other columns to see them.]", len(t.Columns))
	case shown == 0:
		return "[No rows.]"
	default:
		return ""
	}
}
