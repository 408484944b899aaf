// Package tasks holds the rules for one task of a batch, which the CLI and the server both apply.
package tasks

import (
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxID = 200

// Check returns a fault.Invalid if a task is not well formed. It does no I/O, and leaves saying which task to the caller.
func Check(t paddock.Task) error {
	command := !blank(t.Command)
	prompt := !blank(t.Prompt)
	switch {
	case blank(t.ID):
		return invalid("the task has no id").WithHint("give it one that no other task has")
	case len(t.ID) > maxID:
		return invalid("the id %.40q… is over %d bytes", t.ID, maxID).WithHint("shorten it")
	case !utf8.ValidString(t.ID) || strings.ContainsFunc(t.ID, unicode.IsControl):
		return invalid("the id %q has a control character", t.ID).WithHint("make it one line of text")
	case !command && !prompt:
		return invalid("the task has neither a command nor a prompt").WithHint("give it one of them")
	case t.Command != "" && t.Prompt != "":
		return invalid("the task has both a command and a prompt").WithHint("keep one; a script that scores it goes in check")
	case t.Timeout < 0:
		return invalid("the timeout %s is negative", t.Timeout).WithHint("write it like 90s or 5m")
	case len(t.CheckFiles) > 0 && blank(t.Check):
		return invalid("the task has check_files but no check").WithHint("add a check, or move them to files")
	}
	for _, output := range t.Outputs {
		if err := checkPath("outputs", output); err != nil {
			return err
		}
	}
	if err := checkFiles("files", t.Files); err != nil {
		return err
	}
	return checkFiles("check_files", t.CheckFiles)
}

func checkFiles(field string, files []paddock.TaskFile) error {
	taken := map[string]bool{}
	for _, f := range files {
		if err := checkPath(field, f.Path); err != nil {
			return err
		}
		switch {
		case taken[path.Clean(f.Path)]:
			return invalid("%s has two files for the path %.80q", field, f.Path).WithHint(`give one another, like {"path": "other", "from": "file"}`)
		case f.Text != "" && f.From != "":
			return invalid("%s has both text and from for %.80q", field, f.Path).WithHint("keep one")
		case f.From != "":
			if err := checkPath(field, f.From); err != nil {
				return err
			}
		}
		taken[path.Clean(f.Path)] = true
	}
	return nil
}

func checkPath(field, name string) error {
	switch {
	case blank(name):
		return invalid("%s has an empty path", field).WithHint("fill it in, or remove it")
	case strings.ContainsRune(name, 0):
		return invalid("%s has a NUL in the path %.80q", field, name).WithHint("remove it")
	}
	return nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }

func invalid(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.Invalid, format, args...)
}
