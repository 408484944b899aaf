package taskfile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/tasks"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// record is a JSON object or a CSV row, with its keys matched to fields but its values not yet interpreted.
type record struct {
	line    int
	entries []entry
	// ignored has the keys that name no field.
	ignored []string
	// err is set if the record is already known to be bad.
	err error
}

type entry struct {
	// key is the name as the file spells it, and field is the name in fieldNames.
	key, field string
	value      value
}

// newRecord pairs values with their keys, and with the fields that matchFields returned for those keys. There may be
// fewer values than keys.
func newRecord(line int, keys, fields []string, values []value) record {
	rec := record{line: line}
	for i, v := range values {
		if v.isEmpty() {
			continue
		}
		if fields[i] == "" {
			rec.ignored = append(rec.ignored, keys[i])
			continue
		}

		earlier := slices.IndexFunc(rec.entries, func(e entry) bool { return e.field == fields[i] })
		if earlier < 0 {
			rec.entries = append(rec.entries, entry{key: strings.TrimSpace(keys[i]), field: fields[i], value: v})
		} else if other := rec.entries[earlier]; !v.equal(other.value) {
			rec.err = invalid("%.40q and %.40q both give the %s", other.key, keys[i], fields[i]).
				WithHint("rename the one to use to %s", fields[i])
		}
	}
	return rec
}

// toRow interprets the values. With an error it still returns the fields that it could read, so that the caller can
// detect a later row that repeats a bad row's id.
func (rec record) toRow(baseDir string) (Row, error) {
	row := Row{Line: rec.line}
	firstErr := rec.err
	for _, e := range rec.entries {
		if err := row.set(e.field, e.value, baseDir); err != nil && firstErr == nil {
			firstErr = fmt.Errorf("%s: %w", e.key, err)
		}
	}
	if firstErr != nil {
		return row, firstErr
	}

	// Validate the task as the server will see it, after the local files have been uploaded.
	task := row.Task
	task.Files = withLocalFiles(task.Files, row.LocalFiles)
	task.CheckFiles = withLocalFiles(task.CheckFiles, row.LocalCheckFiles)
	return row, rec.mentionIgnored(tasks.Validate(task))
}

// mentionIgnored adds the record's unknown keys to a validation error. A misspelled key is the usual reason why a task
// lacks a field.
func (rec record) mentionIgnored(err error) error {
	if err == nil || len(rec.ignored) == 0 {
		return err
	}
	return fmt.Errorf("%w (unknown fields in this row: %.40q)", err, rec.ignored[:min(len(rec.ignored), 10)])
}

func withLocalFiles(files []paddock.TaskFile, locals []LocalFile) []paddock.TaskFile {
	files = slices.Clone(files)
	for _, file := range locals {
		files = append(files, paddock.TaskFile{Path: file.Path, From: file.Source})
	}
	return files
}

func (r *Row) set(field string, v value, baseDir string) error {
	var files fileList
	var err error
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
		files, err = readFiles(v, baseDir)
		r.Files, r.LocalFiles = files.inline, files.local
	case "outputs":
		r.Outputs, err = readOutputs(v)
	case "timeout":
		r.Timeout, err = readTimeout(v)
	case "check":
		r.Check, err = readScript(v)
	case "check_files":
		files, err = readFiles(v, baseDir)
		r.CheckFiles, r.LocalCheckFiles = files.inline, files.local
	}
	return err
}

// readEnv reads a JSON object, or a cell in the format of a .env file.
func readEnv(v value) (map[string]string, error) {
	v, err := v.parseCellJSON()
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
			return nil, invalid("%.40q is not a valid variable name", name).WithHint(`write it like {"NAME": "value"}`)
		}
		env[name], err = values[i].scalar()
		if err != nil {
			return nil, fmt.Errorf("%.40q: %w", name, err)
		}
	}
	return env, nil
}

func readOutputs(v value) ([]string, error) {
	v, err := v.parseCellJSON()
	if err != nil {
		return nil, err
	}
	items, err := v.items()
	if err != nil {
		return nil, err
	}

	var paths []string
	for _, item := range items {
		if strings.Contains(item.cell, ",") {
			return nil, invalid("%.80q may be one path or several", item.cell).
				WithHint("put semicolons between paths, or write a JSON array")
		}
		path, err := item.text()
		if err != nil {
			return nil, err
		}
		paths = append(paths, path)
	}
	return paths, nil
}
