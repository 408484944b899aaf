package cgroup

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// writeFile writes a value to an existing control file. Unlike os.WriteFile it never creates or truncates the file.
func writeFile(dir, file, value string) error {
	f, err := os.OpenFile(filepath.Join(dir, file), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = f.WriteString(value)
	return errors.Join(err, f.Close())
}

// readFile returns the trimmed content of a control file, or "" if the file cannot be read.
func readFile(dir, file string) string {
	content, _ := os.ReadFile(filepath.Join(dir, file))
	return strings.TrimSpace(string(content))
}

// readInt returns the number in a control file, or 0 if the file is missing or says "max".
func readInt(dir, file string) int64 {
	n, _ := strconv.ParseInt(readFile(dir, file), 10, 64)
	return n
}

// readKeyedInt returns the value of a key in a file of "key value" lines, or 0 if the key is missing.
func readKeyedInt(dir, file, key string) int64 {
	for line := range strings.Lines(readFile(dir, file)) {
		if value, ok := strings.CutPrefix(line, key+" "); ok {
			n, _ := strconv.ParseInt(strings.TrimSpace(value), 10, 64)
			return n
		}
	}
	return 0
}

// minOverAncestors returns the smallest positive value among the cgroup dir and its ancestors, or 0 if there is none.
func minOverAncestors(dir string, value func(dir string) int64) int64 {
	var smallest int64
	for ; isCgroup(dir); dir = filepath.Dir(dir) {
		if n := value(dir); n > 0 && (smallest == 0 || n < smallest) {
			smallest = n
		}
	}
	return smallest
}

func isWritable(path string) bool { return unix.Access(path, unix.W_OK) == nil }

func isCgroup(dir string) bool {
	return unix.Access(filepath.Join(dir, "cgroup.procs"), unix.F_OK) == nil
}
