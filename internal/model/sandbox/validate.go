package sandbox

import (
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
)

// Limits on a sandbox's labels, variables and background commands.
const (
	MaxLabels     = 64
	MaxLabelKey   = 128
	MaxLabelValue = 1024
	// MaxEnv bounds the total size of a set of environment variables.
	MaxEnv = 512 << 10
	// MaxString is the most that Linux passes as one argument or variable.
	MaxString = 128<<10 - 1

	DefaultBackground = 32
	MaxBackground     = 1024
)

var namePattern = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.-]{0,62}$`)

// ValidateName refuses a name that could not stand wherever an ID does: in a URL,
// before the colon of ID:/PATH, or after a flag. kind says what is being named.
func ValidateName(kind, name string) error {
	if !namePattern.MatchString(name) {
		return errdefs.New(errdefs.Invalid, "%.80q cannot name a %s", name, kind).
			WithHint("use up to 63 letters, digits, dots, dashes and underscores, starting with a letter or digit")
	}
	if ids.Valid(name) {
		return errdefs.New(errdefs.Invalid, "the name %q has the form of an ID", name).WithHint("choose another name")
	}
	return nil
}

// ValidateLabels refuses labels that could not be written as KEY=VALUE on one line.
func ValidateLabels(labels map[string]string) error {
	if len(labels) > MaxLabels {
		return errdefs.New(errdefs.Invalid, "there are %d labels", len(labels)).WithHint("give at most %d", MaxLabels)
	}
	for key, value := range labels {
		if key == "" || len(key) > MaxLabelKey || strings.Contains(key, "=") || !isPlainText(key) {
			return errdefs.New(errdefs.Invalid, "%.80q cannot be a label's key", key).
				WithHint("use 1 to %d bytes of text, with no = and no control characters", MaxLabelKey)
		}
		if len(value) > MaxLabelValue || !isPlainText(value) {
			return errdefs.New(errdefs.Invalid,
				"the label %q has a value that is too long or is not plain text", key).
				WithHint("use up to %d bytes, with no control characters", MaxLabelValue)
		}
	}
	return nil
}

func isPlainText(s string) bool {
	return utf8.ValidString(s) && !strings.ContainsFunc(s, unicode.IsControl)
}

// ValidateEnv refuses variables that Linux cannot pass to a program.
func ValidateEnv(env map[string]string) error {
	total := 0
	for name, value := range env {
		size := len(name) + 1 + len(value)
		switch {
		case name == "" || strings.Contains(name, "=") || !isPlainText(name):
			return errdefs.New(errdefs.Invalid, "%.80q cannot name an environment variable", name).
				WithHint("use a name with no = and no control characters")
		case strings.ContainsRune(value, 0):
			return errdefs.New(errdefs.Invalid, "the variable %.80s holds a NUL byte", name).
				WithHint("pass binary data in a file")
		case size > MaxString:
			return errdefs.New(errdefs.TooLarge, "the variable %.80s is over Linux's limit of 128 KiB", name).
				WithHint("pass it in a file")
		}
		total += size
	}
	if total > MaxEnv {
		return errdefs.New(errdefs.TooLarge,
			"the environment is %s, over the limit of %s", FormatBytes(int64(total)), FormatBytes(MaxEnv)).
			WithHint("pass large values in files")
	}
	return nil
}
