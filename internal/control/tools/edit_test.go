package tools

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAnEditChangesOnlyWhatWasAsked(t *testing.T) {
	mebibyte := strings.Repeat("a", 1<<20)
	for _, c := range []struct {
		content, old, new string
		all               bool
		want, refusal     string
	}{
		{content: "a\nb\n", old: "b", new: "c\nd", want: "a\nc\nd\n"},
		{content: "a\r\nb\r\n", old: "a", new: "c\nd", want: "c\r\nd\r\nb\r\n"},
		{content: "a\r\nb", old: "b", new: "c\nd", want: "a\r\nc\r\nd"},
		{content: "a\r\nb\r\nc", old: "\nb", new: "", want: "a\r\nc"},
		{content: "a\r\nb\r\nc", old: "b\n", new: "", want: "a\r\nc"},
		{content: "a\r\nb\nc\r\n", old: "a\nb\n", new: "x\n", want: "x\nc\r\n"},
		{content: "a\r\r\nb\r\n", old: "b", new: "c", want: "a\r\r\nc\r\n"},
		{content: "a\r\nb\r\n", old: "a\r\n", new: "a\n", want: "a\nb\r\n"},
		{content: "\ufeffa\xff\x00b", old: "b", new: "語", want: "\ufeffa\xff\x00語"},
		{content: "a a\r\na", old: "a", new: "aa", all: true, want: "aa aa\r\naa"},
		{content: "a\nb\na", old: "a", new: "c", refusal: "2 times, first on line 1 and last on line 3"},
		{content: "aaa", old: "aa", new: "c", refusal: "2 times"},
		{content: "if x:\n\ty", old: "if x:\n    y", new: "c", refusal: "other spaces"},
		{content: "caf\xe9", old: "caf\ufffd", new: "c", refusal: "not UTF-8"},
		{content: "", old: "a", new: "c", refusal: "not in the file"},
		{content: mebibyte, old: "a", new: mebibyte, all: true, refusal: "over the limit"},
	} {
		got, _, err := editFileArgs{OldText: c.old, NewText: c.new, ReplaceAll: c.all}.apply(c.content)
		assert.Equal(t, c.want, got)
		if c.refusal == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.refusal)
		}
	}
}
