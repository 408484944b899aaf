package snapshot

import (
	"context"
	"fmt"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

// maxDiffFileSize is the size of the largest file that gets a text diff.
const maxDiffFileSize = 1 << 20

// Diff returns a change as a unified diff. isText is false, and there is no diff, if either side is a regular file that
// is larger than 1 MiB or is not UTF-8 text.
func (c Comparison) Diff(ctx context.Context, change Change) (diff string, isText bool, err error) {
	before, isText, err := c.From.readText(ctx, change.Before)
	if err != nil || !isText {
		return "", false, err
	}
	after, isText, err := c.To.readText(ctx, change.After)
	if err != nil || !isText {
		return "", false, err
	}
	return udiff.Unified(diffLabel("a/", change.Before), diffLabel("b/", change.After), before, after), true, nil
}

// readText returns one side of a diff. Anything other than a regular file counts as empty text.
func (v *View) readText(ctx context.Context, file *File) (text string, isText bool, err error) {
	if !file.Is(syscall.S_IFREG) {
		return "", true, nil
	}
	if file.Size > maxDiffFileSize {
		return "", false, nil
	}

	var content strings.Builder
	if err := v.Copy(ctx, &content, file, 0, file.Size); err != nil {
		return "", false, err
	}
	text = content.String()
	return text, utf8.ValidString(text) && !strings.ContainsRune(text, 0), nil
}

func diffLabel(prefix string, file *File) string {
	if !file.Is(syscall.S_IFREG) {
		return "/dev/null"
	}
	return quotePath(prefix + file.Path)
}

// quotePath quotes a path in git's syntax if it has special characters, so that it cannot forge lines of the diff.
func quotePath(path string) string {
	if utf8.ValidString(path) && !strings.ContainsFunc(path, needsEscape) {
		return path
	}

	quoted := []byte{'"'}
	for _, b := range []byte(path) {
		if b >= utf8.RuneSelf || needsEscape(rune(b)) {
			quoted = fmt.Appendf(quoted, `\%03o`, b)
		} else {
			quoted = append(quoted, b)
		}
	}
	return string(append(quoted, '"'))
}

func needsEscape(r rune) bool { return r < ' ' || r == 0x7f || r == '"' || r == '\\' }
