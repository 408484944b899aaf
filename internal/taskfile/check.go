package taskfile

import (
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxID = 200

// Check returns a fault.Invalid if a task is not well formed. It does no I/O, and leaves saying which task to the caller.
func Check(t paddock.Task) error {
	command, prompt := !blank(t.Command), !blank(t.Prompt)
	switch {
	case blank(t.ID):
		return invalid("the task has no id").Next("give it one that no other task has")
	case len(t.ID) > maxID:
		return invalid("the id %.40q… is over %d bytes", t.ID, maxID).Next("shorten it")
	case !utf8.ValidString(t.ID) || strings.ContainsFunc(t.ID, unicode.IsControl):
		return invalid("the id %q has a control character", t.ID).Next("make it one line of text")
	case !command && !prompt:
		return invalid("the task has neither a command nor a prompt").Next("give it one of them")
	case t.Command != "" && t.Prompt != "":
		return invalid("the task has both a command and a prompt").Next("keep one; a script that scores it goes in check")
	case t.Timeout < 0:
		return invalid("the timeout %s is negative", t.Timeout).Next("write it like 90s or 5m")
	case len(t.CheckFiles) > 0 && blank(t.Check):
		return invalid("the task has check_files but no check").Next("add a check, or move them to files")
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
			return invalid("%s has two files for the path %.80q", field, f.Path).Next(`give one another, like {"path": "other", "from": "file"}`)
		case f.Text != "" && f.From != "":
			return invalid("%s has both text and from for %.80q", field, f.Path).Next("keep one")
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
		return invalid("%s has an empty path", field).Next("fill it in, or remove it")
	case strings.ContainsRune(name, 0):
		return invalid("%s has a NUL in the path %.80q", field, name).Next("remove it")
	}
	return nil
}

func blank(text string) bool { return strings.TrimSpace(text) == "" }
