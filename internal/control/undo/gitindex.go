package undo

import (
	"bytes"
	"context"
	"syscall"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func mayBeGitIndex(file *snapshot.File) bool {
	return file.Is(syscall.S_IFREG) && guestapi.MayBeGitIndex("/"+file.Path, file.Size)
}

// readGitIndex returns an index without its cache. The file must be the next in the reader's list.
func readGitIndex(reader *snapshot.ContentReader, file *snapshot.File) ([]byte, error) {
	content := make([]byte, file.Size)
	err := reader.Read(file, func(offset int64, data []byte) error {
		copy(content[offset:], data)
		return nil
	})
	return guestapi.ClearGitCache(content), err
}

// onlyRefreshed reports whether the step changed nothing in a Git index but its cache, as `git status` does.
func (p *plan) onlyRefreshed(ctx context.Context, e *edit) (bool, error) {
	if e.wanted.Size != e.expected.Size || !sameAccess(e.wanted, e.expected) {
		return false, nil
	}
	read := func(view *snapshot.View, file *snapshot.File) ([]byte, error) {
		reader := view.ReadContents(ctx, []*snapshot.File{file})
		defer reader.Close()
		return readGitIndex(reader, file)
	}
	before, err := read(p.comparison.From, e.wanted)
	if err != nil {
		return false, err
	}
	after, err := read(p.comparison.To, e.expected)
	return err == nil && bytes.Equal(before, after), err
}
