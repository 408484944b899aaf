package taskfile

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/tasks"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// record is a row of either format, before its values are read.
type record struct {
	line    int
	entries []entry
	ignored []string
	err     error
}

type entry struct {
	key, field string // as it was written, and as we call it
	value      value
}

// newRecord takes the fields that match returned for the keys. There may be fewer values than keys.
func newRecord(line int, keys, matched []string, values []value) record {
	rec := record{line: line}
	for i, v := range values {
		other := slices.IndexFunc(rec.entries, func(e entry) bool { return e.field == matched[i] })
		switch {
		case v.empty():
		case matched[i] == "":
			rec.ignored = append(rec.ignored, keys[i])
		case other < 0:
			rec.entries = append(rec.entries, entry{strings.TrimSpace(keys[i]), matched[i], v})
		case !v.equal(rec.entries[other].value):
			rec.err = invalid("%.40q and %.40q both give the %s", rec.entries[other].key, keys[i], matched[i]).WithHint("rename the right one to %s", matched[i])
		}
	}
	return rec
}

// row returns what it could read even with an error, so that a bad row's id still counts as taken.
func (rec record) row(dir string) (Row, error) {
	row := Row{Line: rec.line}
	first := rec.err
	for _, e := range rec.entries {
		if err := row.set(e.field, e.value, dir); err != nil {
			first = cmp.Or(first, fmt.Errorf("%s: %w", e.key, err))
		}
	}
	// The task is checked as the server will see it, with its local files.
	task := row.Task
	task.Files = withLocal(task.Files, row.Local)
	task.CheckFiles = withLocal(task.CheckFiles, row.CheckLocal)
	return row, cmp.Or(first, tasks.Check(task))
}

func withLocal(files []paddock.TaskFile, locals []Local) []paddock.TaskFile {
	files = slices.Clone(files)
	for _, local := range locals {
		files = append(files, paddock.TaskFile{Path: local.Path, From: local.Source})
	}
	return files
}

func (r *Row) set(field string, v value, dir string) (err error) {
	switch field {
	case "id":
		r.ID, err = v.name()
	case "command":
		r.Command, err = readScript(v)
	case "prompt":
		r.Prompt, err = v.text()
	case "template":
		r.Template, err = v.name()
	case "git":
		r.Git, err = v.name()
	case "ref":
		r.Ref, err = v.name()
	case "env":
		r.Env, err = readEnv(v)
	case "files":
		r.Files, r.Local, err = readFiles(v, dir)
	case "outputs":
		r.Outputs, err = readOutputs(v)
	case "timeout":
		r.Timeout, err = readTimeout(v)
	case "check":
		r.Check, err = readScript(v)
	case "check_files":
		r.CheckFiles, r.CheckLocal, err = readFiles(v, dir)
	}
	return err
}

func readEnv(v value) (map[string]string, error) {
	v, err := v.unpack()
	if err != nil {
		return nil, err
	}
	if v.isCell() {
		return textfile.ParseEnv(v.cell)
	}
	names, values, err := v.members()
	if err != nil || len(names) == 0 {
		return nil, err
	}
	env := map[string]string{}
	for i, name := range names {
		if name == "" || strings.ContainsAny(name, "=\x00") {
			return nil, invalid("%.40q cannot name a variable", name).WithHint(`write it like {"NAME": "value"}`)
		}
		switch values[i].kind() {
		case '0', 't', 'f':
			env[name] = string(values[i].raw)
		default:
			if env[name], err = values[i].text(); err != nil {
				return nil, fmt.Errorf("%.40q: %w", name, err)
			}
		}
	}
	return env, nil
}

func readOutputs(v value) (paths []string, err error) {
	if v, err = v.unpack(); err != nil {
		return nil, err
	}
	items, err := v.items()
	if err != nil {
		return nil, err
	}
	for _, item := range items {
		if strings.Contains(item.cell, ",") {
			return nil, invalid("%.80q may be one path or several", item.cell).WithHint("put semicolons between paths, or write a JSON array")
		}
		path, err := item.text()
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
