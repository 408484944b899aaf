package snapshot

import (
	"bytes"
	"cmp"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"syscall"
)

// nameList goes through the names that a directory of a view may contain, in sorted order. Some of the names may be
// those of removed files, for which View.lookup returns nil. It reads a page only when it gets there.
type nameList struct {
	pages *pageReader
	// dir is the path of the directory's entry, and at is the next entry. That is not below dir once all are done.
	dir []byte
	at  position
	// lower has the remaining names in the image.
	lower []fs.DirEntry
}

// listNames leaves out the names that sort before first, and the image's names unless withImage is set. The list is
// empty if dir is not a directory.
func (v *View) listNames(dir *File, first string, withImage bool) (*nameList, error) {
	l := &nameList{pages: v.pages, at: v.pages.end()}
	if !dir.Is(syscall.S_IFDIR) {
		return l, nil
	}

	var err error
	l.dir = v.storedPath(dir.Path)
	if withImage && dir.merged {
		l.lower, err = fs.ReadDir(v.image, path.Clean(dir.Path))
		if err != nil {
			return nil, fmt.Errorf("list a directory of the template's image: %w", err)
		}
		l.lower = slices.DeleteFunc(l.lower, func(entry fs.DirEntry) bool { return entry.Name() < first })
		slices.SortFunc(l.lower, func(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) })
	}

	// No name is empty or has a NUL, so every name sorts after a NUL.
	l.at, _, err = v.pages.seek(l.pathOf(cmp.Or(first, "\x00")))
	return l, err
}

// pathOf returns the path of a name's entry.
func (l *nameList) pathOf(name string) []byte {
	if len(l.dir) == 0 {
		return []byte(name)
	}
	return slices.Concat(l.dir, []byte("/"), []byte(name))
}

// peek returns the next name, or an empty string at the end.
func (l *nameList) peek() (string, error) {
	name, err := l.peekStored()
	if err != nil || len(l.lower) == 0 {
		return string(name), err
	}
	return earlier(string(name), l.lower[0].Name()), nil
}

func (l *nameList) peekStored() ([]byte, error) {
	if l.at == l.pages.end() {
		return nil, nil
	}
	entry, _, err := l.pages.entry(l.at)
	return childOf(l.dir, entry.path), err
}

// skip moves past a name, which must not sort after the next name.
func (l *nameList) skip(name string) error {
	if len(l.lower) > 0 && l.lower[0].Name() == name {
		l.lower = l.lower[1:]
	}
	stored, err := l.peekStored()
	if err != nil || string(stored) != name {
		return err
	}
	l.at, err = l.pages.seekPast(l.pathOf(name))
	return err
}

// earlier returns the name that sorts first. An empty name stands for the end of a list.
func earlier(a, b string) string {
	if a == "" || (b != "" && b < a) {
		return b
	}
	return a
}

// firstName returns the earlier of two lists' next names.
func firstName(a, b *nameList) (string, error) {
	first, err := a.peek()
	if err != nil {
		return "", err
	}
	second, err := b.peek()
	return earlier(first, second), err
}

// skipIdentical moves two lists of one directory to the first entries that differ, which may lie deep below a name. It
// passes the pages that both trees have without reading them.
func skipIdentical(a, b *nameList) error {
	for a.at != a.pages.end() && b.at != b.pages.end() {
		if a.at.entry == b.at.entry && a.pages.ids[a.at.page] == b.pages.ids[b.at.page] {
			a.at = position{page: a.at.page + 1}
			b.at = position{page: b.at.page + 1}
			continue
		}

		first, afterFirst, err := a.pages.entry(a.at)
		if err != nil {
			return err
		}
		second, afterSecond, err := b.pages.entry(b.at)
		if err != nil || !bytes.Equal(first.encoded, second.encoded) || childOf(a.dir, first.path) == nil {
			return err
		}
		a.at = afterFirst
		b.at = afterSecond
	}
	return nil
}
