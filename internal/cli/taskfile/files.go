package taskfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const itemForms = `write it like {"path": "a.txt", "text": "hello"} or {"path": "a.txt", "from": "local.txt"}`

// fileList gathers the value of files or check_files.
type fileList struct {
	dir    string // where relative local paths start
	texts  []paddock.TaskFile
	locals []Local
}

func readFiles(v value, dir string) ([]paddock.TaskFile, []Local, error) {
	v, err := v.unpack()
	if err != nil {
		return nil, nil, err
	}
	l := fileList{dir: dir}
	if v.kind() == '{' {
		err = l.addTexts(v)
	} else {
		err = l.addItems(v)
	}
	return l.texts, l.locals, err
}

// addTexts takes an object from each path to its text.
func (l *fileList) addTexts(v value) error {
	paths, values, err := v.members()
	if err != nil {
		return err
	}
	if slices.Contains(paths, "path") && (slices.Contains(paths, "text") || slices.Contains(paths, "from")) {
		return invalid(`this may be one file, or several of which one is called "path"`).WithHint("put it in a list: [{…}]")
	}
	for i, path := range paths {
		text, err := values[i].text()
		if err != nil {
			return fmt.Errorf("%.80q: %w", path, err)
		}
		l.texts = append(l.texts, paddock.TaskFile{Path: path, Text: text})
	}
	return nil
}

func (l *fileList) addItems(v value) error {
	items, err := v.items()
	if err != nil {
		return err
	}
	for _, item := range items {
		if item.kind() == '{' {
			err = l.addObject(item)
		} else if source, textErr := item.text(); textErr == nil {
			err = l.addLocal("", source)
		} else {
			err = item.wrongType("a local path, a list of them, or an object from paths to texts")
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (l *fileList) addObject(item value) error {
	keys, values, err := item.members()
	if err != nil {
		return err
	}
	given := map[string]string{}
	for i, key := range keys {
		if key != "path" && key != "text" && key != "from" {
			return invalid("a file has the unknown key %.40q", key).WithHint(itemForms)
		}
		if values[i].kind() == 'n' {
			continue
		}
		if given[key], err = values[i].text(); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	text, hasText := given["text"]
	switch {
	case given["from"] != "" && text == "":
		return l.addLocal(given["path"], given["from"])
	case given["from"] == "" && hasText:
		l.texts = append(l.texts, paddock.TaskFile{Path: given["path"], Text: text})
		return nil
	}
	return invalid("the file %.80q needs either text or from", given["path"]).WithHint(itemForms)
}

// addLocal puts a local file or folder at a path, or at its own base name.
func (l *fileList) addLocal(path, written string) error {
	if blank(written) {
		return invalid("a path is empty").WithHint("fill it in, or remove it")
	}
	source := filepath.Join(l.dir, written)
	if filepath.IsAbs(written) {
		source = filepath.Clean(written)
	} else if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(written, "~/") {
		source = filepath.Join(home, written[1:])
	}
	info, err := os.Stat(source)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return invalid("%.80q does not exist", written).WithHint("correct the path; a relative one starts from %s", l.dir)
	case err != nil:
		return invalid("%.80q cannot be read: %v", written, errors.Unwrap(err)).WithHint("give the path of a file or folder")
	case !info.Mode().IsRegular() && !info.IsDir():
		return invalid("%.80q is neither a file nor a folder", written).WithHint("save its content to a file")
	}
	l.locals = append(l.locals, Local{Path: cmp.Or(path, filepath.Base(source)), Source: source})
	return nil
}
