package tools

import (
	"encoding/json"
	"fmt"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// A model is better served by a query than by more rows or longer values.
const maxRows, maxValue = 50, 200

// table keeps its numbers as the kernel wrote them.
type table struct {
	paddock.Table

	Rows [][]json.RawMessage `json:"rows"`
}

var inOneCell = strings.NewReplacer("|", `\|`, "\n", `\n`, "\r", `\r`)

// String is Markdown with no padding.
func (t *table) String() string {
	var text strings.Builder
	write := func(value string) {
		if short := fmt.Sprintf("%.*s", maxValue, value); short != value {
			value = short + "…"
		}
		text.WriteString("|" + inOneCell.Replace(value))
	}
	for _, column := range t.Columns {
		write(column.Name)
	}
	text.WriteString("|\n" + strings.Repeat("|-", len(t.Columns)) + "|\n")
	shown := t.Rows[:min(len(t.Rows), maxRows)]
	for _, row := range shown {
		for _, raw := range row {
			value := string(raw)
			_ = json.Unmarshal(raw, &value) // a string loses its quotes, and all else stays
			write(value)
		}
		text.WriteString("|\n")
	}
	switch {
	case t.TotalRows == nil:
		fmt.Fprintf(&text, "[The first %d of more than %d rows. Select or aggregate to see others.]", len(shown), len(t.Rows))
	case *t.TotalRows > int64(len(shown)):
		fmt.Fprintf(&text, "[The first %d of %d rows. Select or aggregate to see others.]", len(shown), *t.TotalRows)
	case t.Truncated:
		fmt.Fprintf(&text, "[The first %d columns. Select to see others.]", len(t.Columns))
	case len(shown) == 0:
		text.WriteString("[No rows.]")
	}
	return text.String()
}
