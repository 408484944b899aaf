package taskfile

import (
	"strings"
	"unicode"
)

// fields lists each field's own name, and then its aliases.
var fields = [][]string{
	{"id", "task_id", "instance_id"},
	{"command", "cmd"},
	{"prompt"},
	{"template"},
	{"git", "repo", "repository"},
	{"ref", "commit", "base_commit", "branch"},
	{"env"},
	{"files", "input", "inputs", "input_files", "in"},
	{"outputs", "output", "out", "output_paths"},
	{"timeout"},
	{"check"},
	{"check_files"},
}

type spelling struct {
	folded, field string
	alias         bool
}

var spellings = func() (all []spelling) {
	for _, names := range fields {
		for i, name := range names {
			all = append(all, spelling{fold(name), names[0], i > 0})
		}
	}
	return all
}()

// fold makes "Task ID", "taskId" and "task_id" the same. A database's own "_id" stays apart.
func fold(key string) string {
	var folded strings.Builder
	for i, c := range key {
		if unicode.IsLetter(c) || unicode.IsDigit(c) || c == '_' && i == 0 {
			folded.WriteRune(unicode.ToLower(c))
		}
	}
	return folded.String()
}

// fieldOf returns the field that a key names, or "".
func fieldOf(key string) string {
	folded := fold(key)
	for _, s := range spellings {
		if s.folded == folded {
			return s.field
		}
	}
	return ""
}

// match returns the field of each key of an object or a header, or "" for one that is to be ignored.
func match(keys []string) ([]string, error) {
	matched := make([]string, len(keys))
	has := map[string]bool{}
	written := map[string]string{}
	for i, key := range keys {
		matched[i] = fieldOf(key)
		if matched[i] == "" {
			continue
		}
		if first, repeated := written[fold(key)]; repeated {
			return nil, invalid("%.40q repeats %.40q", key, first).WithHint("keep one")
		}
		has[matched[i]] = true
		written[fold(key)] = key
	}
	for i, key := range keys {
		if matched[i] == "" {
			if meant := misspelt(fold(key), has); meant != "" {
				return nil, invalid("%.40q is not a field, but is close to %s", key, meant).WithHint("rename it to that, or to something unlike it to have it ignored")
			}
		} else if own, ok := written[fold(matched[i])]; ok && own != key {
			// A data set's "output" may well be something else, when "outputs" is there too.
			matched[i] = ""
		}
	}
	return matched, nil
}

// misspelt returns the missing field that an unknown key is probably meant to be, or "".
func misspelt(folded string, has map[string]bool) string {
	for _, s := range spellings {
		if has[s.field] || folded == "" || s.alias && len(s.folded) < 5 {
			continue
		}
		// Two edits turn a short name into other words, and a "command" beside a prompt into a "comment".
		edits := 1
		if !s.alias && len(s.folded) > 5 && (s.field != "command" || !has["prompt"]) {
			edits = 2
		}
		if within(folded, s.folded, edits) {
			return s.field
		}
	}
	return ""
}

// within reports whether so many insertions, deletions, changes or swaps turn a into b.
func within(a, b string, edits int) bool {
	for a != "" && b != "" && a[0] == b[0] {
		a = a[1:]
		b = b[1:]
	}
	if a == "" || b == "" {
		return len(a)+len(b) <= edits
	}
	if edits == 0 {
		return false
	}
	swapped := len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0]
	return within(a[1:], b, edits-1) || within(a, b[1:], edits-1) || within(a[1:], b[1:], edits-1) || swapped && within(a[2:], b[2:], edits-1)
}
