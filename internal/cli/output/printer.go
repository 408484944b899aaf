// Package output prints the CLI's results, as text for people or as JSON for scripts. It also formats values, and makes
// text that comes from a sandbox safe to show on a terminal.
package output

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"text/tabwriter"

	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// Printer writes results to stdout, and notes and errors to stderr.
type Printer struct {
	// JSON is the value of the --json flag.
	JSON bool
}

// Result prints value in JSON mode, and otherwise the lines. With no lines it prints only in JSON mode.
func (p *Printer) Result(value any, lines ...string) error {
	if p.JSON {
		return writeJSON(os.Stdout, value, "  ")
	}
	for _, line := range lines {
		if err := WriteString(os.Stdout, line+"\n"); err != nil {
			return err
		}
	}
	return nil
}

// Table prints value in JSON mode, and otherwise the rows in aligned columns.
func (p *Printer) Table(value any, rows [][]string) error {
	if p.JSON {
		return p.Result(value)
	}
	return WriteTable(os.Stdout, rows)
}

// Notef prints a line for people on stderr. It prints nothing in JSON mode, where the result has the same facts.
func (p *Printer) Notef(format string, args ...any) {
	if !p.JSON {
		fmt.Fprintf(os.Stderr, format+"\n", args...)
	}
}

// Error prints err on stderr. In JSON mode it has the form of the API's errors.
func (p *Printer) Error(err error) {
	if !p.JSON {
		fmt.Fprintln(os.Stderr, "paddock:", err)
		return
	}

	problem, ok := errors.AsType[*paddock.Error](err)
	if !ok {
		problem = &paddock.Error{Code: "client_error", Detail: err.Error()}
	}
	_ = writeJSON(os.Stderr, problem, "  ") // there is nowhere left to report a failure
}

// List prints items as a JSON array, or as a table with one row for each. The header has the names of the columns,
// separated by spaces.
func List[T any](p *Printer, items []T, header string, row func(T) []string) error {
	rows := [][]string{strings.Fields(header)}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return p.Table(items, rows)
}

// IDs prints the IDs of items as a JSON array, or one on each line.
func IDs[T any](p *Printer, items []T, id func(T) string) error {
	ids := make([]string, len(items))
	for i, item := range items {
		ids[i] = id(item)
	}
	return p.Result(ids, ids...)
}

// WriteTable writes rows in aligned columns, passing each cell through Printable.
func WriteTable(w io.Writer, rows [][]string) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = Printable(cell)
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	if err := table.Flush(); err != nil {
		return fmt.Errorf("print the table: %w", err)
	}
	return nil
}

// WriteJSONLine writes value as one line of JSON.
func WriteJSONLine(w io.Writer, value any) error { return writeJSON(w, value, "") }

func writeJSON(w io.Writer, value any, indent string) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", indent)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return fmt.Errorf("print JSON: %w", err)
	}
	return nil
}

// WriteString writes text in a single write.
func WriteString(w io.Writer, text string) error {
	if _, err := io.WriteString(w, text); err != nil {
		return fmt.Errorf("print the output: %w", err)
	}
	return nil
}

// CopyToStdout prints everything that r holds, unchanged.
func CopyToStdout(r io.Reader) error {
	if _, err := io.Copy(os.Stdout, r); err != nil {
		return fmt.Errorf("copy to stdout: %w", err)
	}
	return nil
}

// IsTerminal reports whether f is a terminal.
func IsTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }
