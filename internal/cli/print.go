package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func writeJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func writeLine(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// print writes value with --json, and otherwise the lines.
func (a *app) print(value any, lines ...string) error {
	if a.json {
		return writeJSON(os.Stdout, value)
	}
	for _, line := range lines {
		if _, err := fmt.Println(line); err != nil {
			return err
		}
	}
	return nil
}

// printTable writes value with --json, and otherwise the rows in columns.
func (a *app) printTable(value any, rows [][]string) error {
	if a.json {
		return a.print(value)
	}
	return writeTable(os.Stdout, rows)
}

func writeTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = printable(cell)
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}

// printList writes a list as a table. header has the columns' names, separated by spaces.
func printList[T any](a *app, header string, row func(T) []string) func([]T, error) error {
	return func(items []T, err error) error {
		if err != nil {
			return err
		}
		rows := [][]string{strings.Fields(header)}
		for _, item := range items {
			rows = append(rows, row(item))
		}
		return a.printTable(items, rows)
	}
}

// printIDs writes one a line, or with --json an array.
func printIDs[T any](a *app, items []T, id func(T) string) error {
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = id(item)
	}
	return a.print(ids, ids...)
}

// printable keeps a sandbox's text from driving the terminal or breaking the table.
func printable(text string) string {
	if text == "" {
		return "-"
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsGraphic(r) {
			out.WriteRune(r)
		} else {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return out.String()
}

// relative says how long ago a time was, or how far off it is.
func relative(t *time.Time) string {
	if t == nil {
		return ""
	}
	span := time.Since(*t)
	format := "%s ago"
	if span < 0 {
		span = -span
		format = "in %s"
	}
	text := fmt.Sprintf("%.0fs", span.Seconds())
	switch {
	case span >= 48*time.Hour:
		text = fmt.Sprintf("%.0fd", span.Hours()/24)
	case span >= 2*time.Hour:
		text = fmt.Sprintf("%.0fh", span.Hours())
	case span >= 2*time.Minute:
		text = fmt.Sprintf("%.0fm", span.Minutes())
	}
	return fmt.Sprintf(format, text)
}

// brief writes a duration as people do: 7d, and not 168h0m0s.
func brief(d paddock.Duration) string {
	for _, unit := range []struct {
		size paddock.Duration
		name string
	}{{24 * paddock.Hour, "d"}, {paddock.Hour, "h"}, {paddock.Minute, "m"}} {
		if d > 0 && d%unit.size == 0 {
			return fmt.Sprint(int64(d/unit.size), unit.name)
		}
	}
	return d.String()
}

func pairs(values map[string]string) string {
	var all []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		all = append(all, key+"="+values[key])
	}
	return strings.Join(all, ",")
}

func shorten(text string, length int) string {
	if runes := []rune(text); len(runes) > length {
		return string(runes[:length-1]) + "…"
	}
	return text
}
