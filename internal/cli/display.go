package cli

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/rivo/uniseg"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// widestCell keeps one long value from pushing the rest of a table out of sight.
const widestCell = 80

// display prints a cell's outputs.
type display struct {
	// dir is where images are saved.
	dir string
	// stdout gets the text. Images are saved even after its reader has gone.
	stdout io.Writer
	// midLine says that stdout does not end in a newline.
	midLine bool
}

func (d *display) show(out paddock.CellOutput) error {
	if out.Result == nil {
		if out.Stdout != "" {
			d.midLine = !strings.HasSuffix(out.Stdout, "\n")
		}
		_, _ = os.Stderr.WriteString(out.Stderr)
		_, err := io.WriteString(d.stdout, out.Stdout)
		return err
	}
	text, err := d.render(out.Result)
	if d.midLine {
		d.midLine = false
		text = "\n" + text
	}
	if err == nil {
		_, err = fmt.Fprintln(d.stdout, text)
	}
	return err
}

func (d *display) render(r *paddock.Result) (string, error) {
	switch {
	case r.PNG != nil:
		return d.save("png", r.PNG)
	case r.JPEG != nil:
		return d.save("jpg", r.JPEG)
	case r.SVG != "":
		return d.save("svg", []byte(r.SVG))
	case r.PDF != nil:
		return d.save("pdf", r.PDF)
	case r.Table != nil:
		return formatTable(r.Table), nil
	case strings.HasPrefix(r.Text, "<IPython.") || r.Text == "": // which says only what made it
		return defused(cmp.Or(r.Markdown, r.LaTeX, r.HTML, string(r.JSON), r.Text)), nil
	}
	return defused(cmp.Or(r.Markdown, r.Text)), nil
}

// save never replaces a file.
func (d *display) save(suffix string, content []byte) (string, error) {
	if err := os.MkdirAll(d.dir, 0o777); err != nil { // less the umask
		return "", err
	}
	for n := 1; ; n++ {
		name := filepath.Join(d.dir, fmt.Sprintf("figure-%d.%s", n, suffix))
		f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
		if errors.Is(err, fs.ErrExist) {
			continue
		} else if err != nil {
			return "", fmt.Errorf("cannot save an image: %w; name another folder with --images", err)
		}
		_, err = f.Write(content)
		if err = errors.Join(err, f.Close()); err != nil {
			_ = os.Remove(name) // a part of an image would pass for the whole
			return "", fmt.Errorf("cannot save an image: %w; name another folder with --images", err)
		}
		return "Saved " + name, nil
	}
}

func formatValue(value any) string {
	switch value := value.(type) {
	case nil:
		return "NULL"
	case float64:
		if text := strconv.FormatFloat(value, 'f', -1, 64); len(text) < 24 {
			return text
		}
	case string:
		return value
	}
	text, _ := json.Marshal(value) //nolint:errchkjson // it came from JSON
	return string(text)
}

// formatTable lines up a table in Markdown's form, with numbers to the right.
func formatTable(t *paddock.Table) string {
	lines := make([]string, len(t.Rows)+2)
	for i, column := range t.Columns {
		texts := []string{column.Name, ""}
		numbers := true
		width := 3
		for _, row := range t.Rows {
			value := append(row[min(i, len(row)):len(row):len(row)], nil)[0]
			texts = append(texts, formatValue(value))
			_, err := strconv.ParseFloat(formatValue(value), 64)
			numbers = numbers && (err == nil || value == nil)
		}
		for j, text := range texts {
			if text != "" {
				texts[j] = strings.ReplaceAll(printable(shorten(text, widestCell)), "|", `\|`)
			}
			width = max(width, uniseg.StringWidth(texts[j]))
		}
		texts[1] = strings.Repeat("-", width)
		for j, text := range texts {
			if gap := strings.Repeat(" ", width-uniseg.StringWidth(text)); numbers {
				lines[j] += "| " + gap + text + " "
			} else {
				lines[j] += "| " + text + gap + " "
			}
		}
	}
	text := strings.Join(lines, "|\n") + "|"
	switch {
	case !t.Truncated:
		return text
	case t.TotalRows == nil:
		return fmt.Sprintf("%s\n\nThe first %d rows.", text, len(t.Rows))
	}
	return fmt.Sprintf("%s\n\nThe first %d of %d rows, and the first %d columns.", text, len(t.Rows), *t.TotalRows, len(t.Columns))
}
