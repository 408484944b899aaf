package files

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// ReadDir returns one page of a folder, by name, with each folder followed by
// what it holds. Links are listed and not followed.
func (s *Service) ReadDir(_ context.Context, req *guestpb.ReadDirRequest) (*guestpb.ReadDirResponse, error) {
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return nil, err
	}
	l := lister{root: strings.TrimRight(t.path, "/") + "/", depth: int(req.GetDepth()), limit: int(req.GetLimit()), detailed: t.detailed}
	if len(req.GetAfter()) > 0 {
		l.after = strings.Split(string(req.GetAfter()), "/")
	}
	err = t.do(func() error {
		if err := l.walk(nil); !errors.Is(err, fs.SkipAll) {
			return err
		}
		return nil
	})
	return &l.page, err
}

type lister struct {
	root         string
	depth, limit int
	detailed     bool
	after        []string
	names        users.Names
	page         guestpb.ReadDirResponse
	last         string
}

func (l *lister) walk(dir []string) error {
	entries, err := os.ReadDir(l.root + strings.Join(dir, "/"))
	if err != nil && len(dir) == 0 {
		return err // a folder below that the user may not read is listed, but not entered
	}
	for _, entry := range entries {
		name := append(slices.Clip(dir), entry.Name())
		if slices.Compare(name, l.after) > 0 {
			if err := l.add(strings.Join(name, "/")); err != nil {
				return err
			}
		} else if len(name) > len(l.after) || !slices.Equal(name, l.after[:len(name)]) {
			continue // an earlier page had all of it
		}
		if entry.IsDir() && len(name) < l.depth {
			if err := l.walk(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l *lister) add(name string) error {
	if len(l.page.GetEntries()) == l.limit {
		l.page.Next = []byte(l.last)
		return fs.SkipAll
	}
	if entry, err := describe(l.root+name, &l.names, l.detailed); err == nil { // else it has just gone
		l.page.Entries, l.last = append(l.page.Entries, entry), name
	}
	return nil
}
