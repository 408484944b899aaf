package e2b

import (
	"encoding/json"
	"strings"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// forms has E2B's name for each media type that it passes on as it is.
var forms = map[string]string{
	"text/html": "html", "text/markdown": "markdown", "text/latex": "latex", "image/svg+xml": "svg", "image/png": "png", "image/jpeg": "jpeg",
	"application/pdf": "pdf", "application/json": "json", "application/javascript": "javascript",
}

// resultOf leaves among the extra forms any that is not what its media type says.
func resultOf(o *guestpb.CellOutput) output {
	var bundle map[string]json.RawMessage
	_ = json.Unmarshal([]byte(strings.ToValidUTF8(string(o.GetResult()), "\ufffd")), &bundle)
	result := output{"type": "result", "is_main_result": o.GetMain()}
	extra := map[string]any{}
	for kind, form := range bundle {
		var text string
		var table paddock.Table
		var charts []chart
		switch {
		case forms[kind] != "":
			result[forms[kind]] = form
		case kind == "text/plain" && json.Unmarshal(form, &text) == nil:
			result["text"] = unquote(text)
		case kind == "application/vnd.paddock.chart+json" && json.Unmarshal(form, &charts) == nil:
			result["chart"] = figureOf(charts)
		case kind != "application/vnd.paddock.table+json" || json.Unmarshal(form, &table) != nil:
			extra[kind] = form
		case table.Truncated: // as data, a part would pass for the whole
			extra[kind] = form
		default:
			result["data"] = columnsOf(table)
		}
	}
	if len(extra) > 0 {
		result["extra"] = extra
	}
	return result
}

// unquote shows a string as E2B does, without the quotes around its repr.
func unquote(text string) string {
	if n := len(text); n >= 2 && text[0] == text[n-1] && strings.ContainsAny(text[:1], `'"`) {
		return text[1 : n-1]
	}
	return text
}

func columnsOf(table paddock.Table) json.RawMessage {
	// By hand, since a map would lose their order.
	out := []byte("{")
	for i, column := range table.Columns {
		values := []any{}
		for _, row := range table.Rows {
			if i < len(row) {
				values = append(values, row[i])
			}
		}
		pair, _ := json.Marshal(map[string]any{column.Name: values}) //nolint:errchkjson // it came from JSON
		if i > 0 {
			out = append(out, ',')
		}
		out = append(out, pair[1:len(pair)-1]...)
	}
	return append(out, '}')
}
