package sandbox

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
)

// Limits on what describes a sandbox.
const (
	MaxLabels     = 64
	MaxLabelKey   = 128
	MaxLabelValue = 1024
	// MaxEnv is the total size of a set of variables.
	MaxEnv = 512 << 10
	// MaxString is the most that Linux passes as one argument or variable.
	MaxString = 128<<10 - 1

	DefaultBackground = 32
	MaxBackground     = 1024
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// CheckName refuses a name that could not stand wherever an ID does: in a URL,
// before the colon of ID:/PATH, or after a flag. kind says what it names.
func CheckName(kind, name string) error {
	if !namePattern.MatchString(name) {
		return fault.New(fault.Invalid, "%.80q cannot name a %s", name, kind).
			Next("use up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	if ident.Valid(name) {
		return fault.New(fault.Invalid, "the name %q has the form of an ID", name).Next("choose another name")
	}
	return nil
}

// CheckLabels refuses labels that could not be written as KEY=VALUE on one line.
func CheckLabels(labels map[string]string) error {
	if len(labels) > MaxLabels {
		return fault.New(fault.Invalid, "there are %d labels", len(labels)).Next("give at most %d", MaxLabels)
	}
	for key, value := range labels {
		if key == "" || len(key) > MaxLabelKey || strings.Contains(key, "=") || !plainText(key) {
			return fault.New(fault.Invalid, "%.80q cannot be a label's key", key).
				Next("use 1 to %d bytes of text, with no = and no control characters", MaxLabelKey)
		}
		if len(value) > MaxLabelValue || !plainText(value) {
			return fault.New(fault.Invalid, "the label %q has a value that is too long or is not plain text", key).
				Next("use up to %d bytes, with no control characters", MaxLabelValue)
		}
	}
	return nil
}

func plainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// CheckEnv refuses variables that Linux cannot pass to a program.
func CheckEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		size := len(name) + 1 + len(value)
		switch {
		case name == "" || strings.Contains(name, "=") || !plainText(name):
			return fault.New(fault.Invalid, "%.80q cannot name an environment variable", name).
				Next("use a name with no = and no control characters")
		case strings.ContainsRune(value, 0):
			return fault.New(fault.Invalid, "the variable %.80s holds a NUL byte", name).Next("pass binary data in a file")
		case size > MaxString:
			return fault.New(fault.TooLarge, "the variable %.80s is over Linux's limit of 128 KiB", name).
				Next("pass it in a file")
		}
		total += size
	}
	if total > MaxEnv {
		return fault.New(fault.TooLarge, "the environment is %s, over the limit of %s", Bytes(int64(total)), Bytes(MaxEnv)).
			Next("pass large values in files")
	}
	return nil
}
