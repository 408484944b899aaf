package files

import (
	"context"
	"errors"
	"os"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

var errPageFull = errors.New("the page is full")

// ReadDir returns one page of a directory's entries. They are sorted by name, and each subdirectory is followed by its
// own entries, down to the requested depth. Symbolic links are listed but not followed.
func (s *Service) ReadDir(_ context.Context, req *guestpb.ReadDirRequest) (*guestpb.ReadDirResponse, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	l := lister{
		root:     strings.TrimRight(t.path, "/") + "/",
		maxDepth: int(req.GetDepth()),
		pageSize: int(req.GetLimit()),
		detailed: t.detailed,
	}
	if len(req.GetAfter()) > 0 {
		l.after = strings.Split(string(req.GetAfter()), "/")
	}

	err = t.asUser(func() error {
		if err := l.walk(nil); !errors.Is(err, errPageFull) {
			return err
		}
		return nil
	})
	return &l.page, err
}

// lister builds one page of a listing. It holds relative paths as lists of components, because those sort in the order
// of the walk, and strings with slashes do not.
type lister struct {
	root     string
	maxDepth int
	pageSize int
	detailed bool
	// after is the last entry of the previous page, or nil.
	after []string

	names users.NameCache
	page  guestpb.ReadDirResponse
	// last is the relative path of the page's last entry so far.
	last string
}

func (l *lister) walk(dir []string) error {
	// A subdirectory that the user may not read is listed, but has no entries.
	entries, err := os.ReadDir(l.root + strings.Join(dir, "/"))
	if err != nil && len(dir) == 0 {
		return err
	}

	for _, entry := range entries {
		name := append(slices.Clip(dir), entry.Name())
		alreadyListed := slices.Compare(name, l.after) <= 0
		if alreadyListed && !l.leadsToCursor(name) {
			continue // Earlier pages had everything under this entry too.
		}
		if !alreadyListed {
			if err := l.add(strings.Join(name, "/")); err != nil {
				return err
			}
		}
		if entry.IsDir() && len(name) < l.maxDepth {
			if err := l.walk(name); err != nil {
				return err
			}
		}
	}
	return nil
}

// leadsToCursor reports whether name is the previous page's last entry, or a directory above that entry.
func (l *lister) leadsToCursor(name []string) bool {
	return len(name) <= len(l.after) && slices.Equal(name, l.after[:len(name)])
}

func (l *lister) add(name string) error {
	if len(l.page.GetEntries()) == l.pageSize {
		l.page.Next = []byte(l.last)
		return errPageFull
	}
	// An entry that cannot be described has just been removed.
	if entry, err := describe(l.root+name, &l.names, l.detailed); err == nil {
		l.page.Entries = append(l.page.Entries, entry)
		l.last = name
	}
	return nil
}
