package forkmodel

import (
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

var treeOperations = []operation{
	{8, (*Batch).create},
	{3, (*Batch).mkdir},
	{2, (*Batch).symlink},
	{5, (*Batch).link},
	{7, (*Batch).remove},
	{6, (*Batch).rename},
	{2, (*Batch).exchange},
	{3, (*Batch).chmod},
	{2, (*Batch).setAttribute},
	{3, (*Batch).list},
}

// names is short, so that names are often used again. Some of them sort differently as names than within paths.
var names = []string{"a", "a-", "a.b", "a0", "B", "c", "d", "e", "f", "g", "é", ".h", "~"}

// coldDir returns a directory that operations and checks seldom visit, so it stays untouched for many checkpoints.
func (m *Model) coldDir() string { return m.dir + "/cold" }

// maxPlaces bounds the size of the tree.
const maxPlaces = 200

// Plant fills the tree. Many of its files have a second name in a directory that is seldom visited.
func (b *Batch) Plant() {
	top := b.model.top()
	cold := b.mkdirAt(top.child("cold"))
	for i, name := range names[:4] {
		hot := b.mkdirAt(top.child(name))
		shelf := b.mkdirAt(b.mkdirAt(cold.child(name)).child("deep"))
		for j, name := range names[:6] {
			size := b.someSize()
			if i%2 == 0 && j == 0 {
				size = maxSize - b.random.IntN(maxSize/4)
			}
			file := b.createAt(hot.child(name), size)
			if j%2 == 0 {
				b.linkAt(shelf.child(name), file)
			} else {
				b.createAt(shelf.child(name), b.someSize())
			}
		}
	}
}

// somePlace returns a random place whose node has one of the types, or any type if none is given. The place has no node
// if the tree has no such place. It is never the top directory.
func (b *Batch) somePlace(kinds ...uint32) place {
	visitsCold := b.oneIn(12)
	return pick(b, slices.DeleteFunc(below(b.model.top())[1:], func(p place) bool {
		wrongKind := len(kinds) > 0 && !slices.ContainsFunc(kinds, p.node.is)
		return wrongKind || (within(p.path, b.model.coldDir()) && !visitsCold)
	}))
}

func within(path, dir string) bool { return path == dir || strings.HasPrefix(path, dir+"/") }

func (b *Batch) someDirectory() place {
	if dir := b.somePlace(unix.S_IFDIR); dir.node != nil && !b.oneIn(6) {
		return dir
	}
	return b.model.top()
}

// someName returns a random name in a random directory. The name may be taken.
func (b *Batch) someName() place {
	dir := b.someDirectory()
	if len(dir.node.formerNames) > 0 && b.oneIn(3) {
		return dir.child(pick(b, dir.node.formerNames))
	}
	return dir.child(pick(b, names))
}

func (b *Batch) isFull() bool { return len(below(b.model.top())) > maxPlaces }

func (b *Batch) create() {
	switch at := b.someName(); {
	case at.node != nil:
		b.ask("", want(unix.EEXIST), "open", scratchFD, at.path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	case b.oneIn(8):
		b.createAt(at, 0)
	case !b.isFull():
		b.createAt(at, b.someSize())
	}
}

func (b *Batch) createAt(at place, size int) place {
	at.node = b.model.newNode(unix.S_IFREG | 0o644)
	b.model.put(at, at.node)
	b.open(scratchFD, at.path, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL)
	if size > 0 {
		b.writeAt(scratchFD, at.node, 0, size)
	}
	b.close(scratchFD)
	return at
}

func (b *Batch) mkdir() {
	if at := b.someName(); at.node == nil && !b.isFull() {
		b.mkdirAt(at)
	}
}

func (b *Batch) mkdirAt(at place) place {
	at.node = b.model.newNode(unix.S_IFDIR | 0o755)
	b.model.put(at, at.node)
	b.call(0, unix.SYS_MKDIRAT, unix.AT_FDCWD, at.path, 0o755)
	return at
}

func (b *Batch) symlink() {
	at := b.someName()
	if at.node != nil {
		return
	}
	link := b.model.newNode(unix.S_IFLNK | 0o777)
	// A tmpfs gives a long target a page of its own.
	link.target = strings.Repeat("long/", pick(b, []int{0, 0, 60})) + fmt.Sprint("nowhere", link.id)
	b.model.put(at, link)
	b.call(0, unix.SYS_SYMLINKAT, link.target, unix.AT_FDCWD, at.path)
}

func (b *Batch) link() {
	from := b.somePlace(unix.S_IFREG, unix.S_IFLNK)
	if at := b.someName(); from.node != nil && at.node == nil {
		b.linkAt(at, from)
	}
}

func (b *Batch) linkAt(at, from place) {
	b.model.put(at, from.node)
	b.call(0, unix.SYS_LINKAT, unix.AT_FDCWD, from.path, unix.AT_FDCWD, at.path, 0)
}

func (b *Batch) remove() {
	switch at := b.somePlace(); {
	case at.node == nil || at.path == b.model.coldDir():
	case len(at.node.children) > 0 && !b.oneIn(4):
		b.call(unix.ENOTEMPTY, unix.SYS_UNLINKAT, unix.AT_FDCWD, at.path, unix.AT_REMOVEDIR)
	default:
		b.removeAll(at)
	}
}

func (b *Batch) removeAll(top place) {
	for _, at := range slices.Backward(below(top)) {
		flags := 0
		if at.node.is(unix.S_IFDIR) {
			flags = unix.AT_REMOVEDIR
		}
		b.model.put(at, nil)
		b.call(0, unix.SYS_UNLINKAT, unix.AT_FDCWD, at.path, flags)
	}
}

// canMove reports whether two places are unrelated enough for a rename between them.
func (m *Model) canMove(from, to place) bool {
	return from.node != nil && from.node != to.node && from.path != m.coldDir() && to.path != m.coldDir() &&
		!within(to.path, from.path) && !within(from.path, to.path)
}

func (b *Batch) rename() {
	from, to := b.somePlace(), b.someName()
	if !b.model.canMove(from, to) {
		return
	}
	var result any = 0
	switch {
	case to.node != nil && to.node.is(unix.S_IFDIR) != from.node.is(unix.S_IFDIR):
		return
	case to.node != nil && len(to.node.children) > 0:
		result = unix.ENOTEMPTY
	default:
		b.model.put(from, nil)
		b.model.put(to, from.node)
	}
	b.call(result, unix.SYS_RENAMEAT2, unix.AT_FDCWD, from.path, unix.AT_FDCWD, to.path, 0)
}

func (b *Batch) exchange() {
	from, to := b.somePlace(), b.somePlace()
	if to.node == nil || !b.model.canMove(from, to) {
		return
	}
	b.model.put(from, to.node)
	b.model.put(to, from.node)
	b.call(0, unix.SYS_RENAMEAT2, unix.AT_FDCWD, from.path, unix.AT_FDCWD, to.path, unix.RENAME_EXCHANGE)
}

func (b *Batch) chmod() {
	at := b.somePlace(unix.S_IFREG, unix.S_IFDIR)
	if at.node == nil {
		return
	}
	// The owner keeps all rights, so that no later operation is refused.
	permissions := 0o700 | b.random.Uint32N(0o100)
	at.node.mode = at.node.mode&unix.S_IFMT | permissions
	at.node.version++
	b.call(0, unix.SYS_FCHMODAT, unix.AT_FDCWD, at.path, permissions)
}

// attributeName is the one extended attribute that the helper reports.
const attributeName = "user.model"

func (b *Batch) setAttribute() {
	at := b.somePlace(unix.S_IFREG, unix.S_IFDIR)
	if at.node == nil {
		return
	}
	at.node.version++
	if at.node.attribute != "" && b.oneIn(2) {
		at.node.attribute = ""
		b.call(0, unix.SYS_REMOVEXATTR, at.path, attributeName)
		return
	}
	at.node.attribute = fmt.Sprint("value", b.random.Uint32())
	b.call(0, unix.SYS_SETXATTR, at.path, attributeName, at.node.attribute, len(at.node.attribute), 0)
}

// list begins, continues or finishes reading a directory. Other operations, and checkpoints, come in between.
func (b *Batch) list() {
	l := b.process.listing
	if l == nil {
		dir := b.someDirectory()
		l = &listing{dir: dir.node, initial: dir.node.names(), changed: map[string]bool{}}
		b.process.listing = l
		b.open(listingFD, dir.path, unix.O_RDONLY|unix.O_DIRECTORY)
	} else if b.oneIn(2) {
		b.finishListing()
		return
	}
	b.ask("", l.add, "list", listingFD, 0)
}

func (b *Batch) finishListing() {
	b.ask("", b.process.listing.finish, "list", listingFD, 1)
	b.close(listingFD)
	b.process.listing = nil
}

func (l *listing) add(reply string) error {
	l.seen = append(l.seen, namesIn(reply)...)
	return nil
}

// finish checks that each name that did not change meanwhile was listed once, and that nothing else was listed.
func (l *listing) finish(reply string) error {
	unchanged := func(all []string) string {
		kept := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return l.changed[name] })
		slices.Sort(kept)
		return strings.Join(kept, " ")
	}
	return same("the listing, without the names that changed meanwhile,",
		unchanged(append(l.seen, namesIn(reply)...)), unchanged(l.initial))
}

// namesIn returns the names among the entries that the helper printed.
func namesIn(entries string) (found []string) {
	for entry := range strings.FieldsSeq(entries) {
		name, _, _ := strings.Cut(entry, ":")
		found = append(found, name)
	}
	return found
}
