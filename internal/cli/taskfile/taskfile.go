// Package taskfile reads the tasks of a batch, as JSON lines or CSV, as people really save them.
package taskfile

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	maxSize    = 16 << 20
	maxRows    = 10_000
	maxBadRows = 20
)

// Row is one task, and the line where it starts.
type Row struct {
	Line int
	paddock.Task
	// Local and CheckLocal have still to be uploaded, and added to Files and CheckFiles.
	Local, CheckLocal []Local
}

// Local is a file or folder of this machine that a task needs.
type Local struct {
	Path   string // where it goes in the sandbox
	Source string // an absolute path on this machine
}

// File is a whole file of tasks.
type File struct {
	Rows []Row
	// Ignored names the columns or fields that were not used, in the order that they came.
	Ignored []string
}

// Read reads a file, or standard input for "-". Relative local paths start from
// the file's folder, or from the current one for standard input or a pipe.
func Read(name string) (*File, error) {
	if name == "-" || name == "/dev/stdin" {
		return read(os.Stdin, "standard input", ".")
	}
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	dir := "."
	if info, err := f.Stat(); err == nil && info.Mode().IsRegular() {
		dir = filepath.Dir(name)
	}
	return read(f, name, dir)
}

func read(r io.Reader, name, dir string) (*File, error) {
	content, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(content) > maxSize {
		return nil, errdefs.New(errdefs.TooLarge, "%s is over the limit of %d MiB", name, maxSize>>20).WithHint("split it, or move long texts into files that it names")
	}
	text, err := textfile.Decode(content)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "%s: %v", name, err)
	}
	if dir, err = filepath.Abs(dir); err != nil {
		return nil, err
	}
	source := csvRecords
	if startOfJSON.MatchString(text) {
		source = jsonRecords
	}
	var records []record
	for rec := range source(text) {
		records = append(records, rec)
		if len(records) > maxRows {
			return nil, errdefs.New(errdefs.TooLarge, "%s has more than %d rows", name, maxRows).WithHint("split it into several batches")
		}
	}
	if len(records) == 0 {
		return nil, errdefs.New(errdefs.Invalid, "%s has no tasks", name).WithHint(`add one a line, like {"id": "a", "command": "make test"}`)
	}
	return collect(records, name, dir)
}

// collect makes a row of each record, or one error of those that are bad.
func collect(records []record, name, dir string) (*File, error) {
	var file File
	var bad []string
	lineOf := map[string]int{}
	ignored := map[string]bool{}
	for _, rec := range records {
		row, err := rec.row(dir)
		if first, repeated := lineOf[row.ID]; repeated {
			err = invalid("the id %.60q is also on line %d", row.ID, first).WithHint("give each task its own")
		} else if row.ID != "" {
			lineOf[row.ID] = rec.line
		}
		if err != nil {
			if len(bad) == maxBadRows {
				bad = append(bad, fmt.Sprintf("%s has more bad rows than these %d", name, maxBadRows))
				break
			}
			bad = append(bad, fmt.Sprintf("%s, line %d: %v", name, rec.line, err))
			continue
		}
		file.Rows = append(file.Rows, row)
		for _, key := range rec.ignored {
			if !ignored[key] {
				ignored[key] = true
				file.Ignored = append(file.Ignored, key)
			}
		}
	}
	if len(bad) > 0 {
		return nil, invalid("%s", strings.Join(bad, "\n"))
	}
	return &file, nil
}

func invalid(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.Invalid, format, args...)
}
