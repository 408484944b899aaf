// Package tasks validates one task of a batch. The CLI and the server both use it, so that the CLI can name every bad
// row of a file before it uploads anything.
package tasks

import (
	"path"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxIDLength = 200

// Validate returns an errdefs.Invalid error if task is not well formed. The error does not say which task it is about,
// because the CLI names a task by its line and the server by its index.
func Validate(task paddock.Task) error {
	if err := validateID(task.ID); err != nil {
		return err
	}
	if isBlank(task.Command) && isBlank(task.Prompt) {
		return invalid("the task has neither a command nor a prompt").WithHint("give it one of them")
	}
	if task.Command != "" && task.Prompt != "" {
		return invalid("the task has both a command and a prompt").
			WithHint("keep one; a script that scores the task goes in check")
	}
	if task.Timeout < 0 {
		return invalid("the timeout %s is negative", task.Timeout).WithHint("write it like 90s or 5m")
	}
	if len(task.CheckFiles) > 0 && isBlank(task.Check) {
		return invalid("the task has check_files but no check").WithHint("add a check, or move the files to files")
	}

	for _, outputPath := range task.Outputs {
		if err := validatePath("outputs", outputPath); err != nil {
			return err
		}
	}
	if err := validateFiles("files", task.Files); err != nil {
		return err
	}
	return validateFiles("check_files", task.CheckFiles)
}

func validateID(id string) error {
	if isBlank(id) {
		return invalid("the task has no id").WithHint("give it a unique one")
	}
	if len(id) > maxIDLength {
		return invalid("the id %.40q… is over %d bytes", id, maxIDLength).WithHint("shorten it")
	}
	if !utf8.ValidString(id) || strings.ContainsFunc(id, unicode.IsControl) {
		return invalid("the id %q has a control character", id).WithHint("make it one line of text")
	}
	return nil
}

func validateFiles(field string, files []paddock.TaskFile) error {
	destinations := map[string]struct{}{}
	for _, file := range files {
		if err := validatePath(field, file.Path); err != nil {
			return err
		}
		destination := path.Clean(file.Path)
		if _, taken := destinations[destination]; taken {
			return invalid("%s has two files for the path %.80q", field, file.Path).
				WithHint(`give one of them another path, like {"path": "other", "from": "file"}`)
		}
		destinations[destination] = struct{}{}

		if file.From == "" {
			continue
		}
		if file.Text != "" {
			return invalid("%s has both text and from for %.80q", field, file.Path).WithHint("keep one of them")
		}
		if err := validatePath(field, file.From); err != nil {
			return err
		}
	}
	return nil
}

func validatePath(field, name string) error {
	if isBlank(name) {
		return invalid("%s has an empty path", field).WithHint("fill it in, or remove it")
	}
	if strings.ContainsRune(name, 0) {
		return invalid("%s has a NUL in the path %.80q", field, name).WithHint("remove the NUL character")
	}
	return nil
}

func isBlank(text string) bool { return strings.TrimSpace(text) == "" }

func invalid(format string, args ...any) *errdefs.Error {
	return errdefs.New(errdefs.Invalid, format, args...)
}
