//go:build !unit

package snapshot_test

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

const pageSize = layerstream.PageSize

// inode is a file or a directory of a model.
type inode struct {
	number uint64
	mode   uint32
	data   []byte
	// children is nil unless the inode is a directory.
	children map[string]*inode

	// changed is set if the inode's metadata, content or names in it differ from the last stream's.
	changed bool
	// cleanPages has the pages of data that the last stream had, and that have not been touched since.
	cleanPages map[int]bool
	wasLinked  bool
}

// model is a file system in memory, which describes itself as a guest would.
type model struct {
	random *rand.Rand
	root   *inode
	inodes uint64
}

func newModel(seed uint64) *model {
	m := &model{random: rand.New(rand.NewPCG(seed, 0))}
	m.root = m.newInode(syscall.S_IFDIR)
	return m
}

func (m *model) newInode(fileType uint32) *inode {
	m.inodes++
	n := &inode{number: m.inodes, mode: fileType | 0o644, changed: true}
	if fileType == syscall.S_IFDIR {
		n.children = map[string]*inode{}
	}
	return n
}

func (m *model) randomBytes(size int) []byte {
	data := make([]byte, size)
	for i := range data {
		data[i] = byte(m.random.Uint32())
	}
	return data
}

// name is a path of a model.
type name struct {
	*inode

	path   string
	parent *inode
}

// names lists every path, in a tree's order.
func (m *model) names() []name {
	var all []name
	var visit func(name)
	visit = func(at name) {
		all = append(all, at)
		for _, child := range slices.Sorted(maps.Keys(at.children)) {
			visit(name{inode: at.children[child], path: path.Join(at.path, child), parent: at.inode})
		}
	}
	visit(name{inode: m.root})
	return all
}

// pick returns a random name that meets a condition, or one with a nil inode.
func (m *model) pick(condition func(name) bool) name {
	matches := slices.DeleteFunc(m.names(), func(n name) bool { return !condition(n) })
	if len(matches) == 0 {
		return name{}
	}
	return matches[m.random.IntN(len(matches))]
}

func isDir(n name) bool   { return n.children != nil }
func isFile(n name) bool  { return n.children == nil }
func isLarge(n name) bool { return len(n.data) > 20*pageSize }

// link gives an inode a new name in dir. The names use characters that sort on both sides of a slash.
func (m *model) link(dir, n *inode) {
	const characters = "a-.0"
	text := "f"
	for dir.children[text] != nil {
		text += string(characters[m.random.IntN(len(characters))])
	}
	dir.children[text] = n
	dir.changed = true
}

func (n name) unlink() {
	delete(n.parent.children, path.Base(n.path))
	n.parent.changed = true
}

func (m *model) addFile(dir *inode, size int) {
	file := m.newInode(syscall.S_IFREG)
	file.data = m.randomBytes(size)
	m.link(dir, file)
}

// addTree adds a directory with some files and, down to a depth, more directories.
func (m *model) addTree(parent *inode, depth int) {
	dir := m.newInode(syscall.S_IFDIR)
	m.link(parent, dir)
	for range m.random.IntN(40) {
		m.addFile(dir, m.random.IntN(50))
	}
	for range depth {
		m.addTree(dir, depth-1)
	}
}

func (n *inode) resize(size int) {
	if size != len(n.data) {
		maps.DeleteFunc(n.cleanPages, func(page int, _ bool) bool { return page >= min(size, len(n.data))/pageSize })
	}
	n.data = append(n.data[:min(size, len(n.data))], make([]byte, max(size-len(n.data), 0))...)
	n.changed = true
}

func (n *inode) write(offset int, data []byte) {
	n.resize(max(len(n.data), offset+len(data)))
	copy(n.data[offset:], data)
	for page := offset / pageSize; page <= (offset+len(data))/pageSize; page++ {
		delete(n.cleanPages, page)
	}
}

// mutate makes one random change.
func (m *model) mutate() {
	dir := m.pick(isDir)
	file := m.pick(isFile)
	large := m.pick(isLarge)
	if large.inode == nil {
		m.addFile(dir.inode, 600_000)
		return
	}

	switch offset := m.random.IntN(len(large.data)); m.random.IntN(13) {
	case 0:
		m.addTree(dir.inode, m.random.IntN(3))
	case 1:
		m.addFile(dir.inode, m.random.IntN(300_000))
	case 2:
		m.pick(func(n name) bool { return strings.Count(n.path, "/") > 1 }).unlink()
	case 3, 4:
		m.rename(m.pick(isDir), dir)
	case 5:
		m.rename(file, dir)
	case 6:
		m.link(dir.inode, []*inode{file.inode, large.inode}[m.random.IntN(2)])
	case 7:
		chosen := []*inode{dir.inode, file.inode, large.inode}[m.random.IntN(3)]
		chosen.mode ^= 0o100
		chosen.changed = true
	case 8:
		file.write(0, m.randomBytes(1+m.random.IntN(50)))
	case 9:
		large.write(offset, m.randomBytes(1+m.random.IntN(10_000)))
	case 10:
		large.write(len(large.data), m.randomBytes(1+m.random.IntN(100_000)))
	case 11:
		large.resize(offset + m.random.IntN(200_000))
	case 12:
		large.write(offset, make([]byte, m.random.IntN(150_000)))
	}
}

func (m *model) rename(from, toDir name) {
	if from.parent == nil || strings.HasPrefix(toDir.path+"/", from.path+"/") {
		return
	}
	from.unlink()
	m.link(toDir.inode, from.inode)
}

// detail says how much of a model a stream leaves to its base.
type detail int

const (
	everything detail = iota
	changedFiles
	changedPages
)

// streamWriter writes one stream of a model.
type streamWriter struct {
	out    *layerstream.Writer
	detail detail
	links  map[*inode]int
	sent   map[*inode]bool
}

func (m *model) countLinks() map[*inode]int {
	links := map[*inode]int{}
	for _, n := range m.names() {
		links[n.inode]++
	}
	return links
}

func (m *model) stream(detail detail) []byte {
	return stream(func(out *layerstream.Writer) {
		w := &streamWriter{out: out, detail: detail, links: m.countLinks(), sent: map[*inode]bool{}}
		w.write("", m.root)
	})
}

// settle makes the model's state the base of the next stream.
func (m *model) settle() {
	for n, links := range m.countLinks() {
		n.changed = false
		n.wasLinked = links > 1
		n.cleanPages = map[int]bool{}
		for page := range (len(n.data) + pageSize - 1) / pageSize {
			n.cleanPages[page] = true
		}
	}
}

func (w *streamWriter) changed(n *inode) bool {
	return w.detail == everything || n.changed || n.wasLinked != (w.links[n] > 1)
}

func (w *streamWriter) changedBelow(n *inode) bool {
	return w.changed(n) || slices.ContainsFunc(slices.Collect(maps.Values(n.children)), w.changedBelow)
}

func (w *streamWriter) write(at string, n *inode) {
	switch {
	case n.children != nil && !w.changedBelow(n):
		sameTree(at, n.number)(w.out)
		return
	case !w.changed(n) || w.sent[n]:
		same(at, n.number)(w.out)
	default:
		w.sent[n] = true
		entry := &snapshotpb.Entry{Path: []byte(at), Mode: n.mode, Inode: n.number, Linked: w.links[n] > 1}
		_ = w.out.Entry(layerstream.Entry, entry)
		w.writeContent(n)
	}
	for _, child := range slices.Sorted(maps.Keys(n.children)) {
		w.write(path.Join(at, child), n.children[child])
	}
}

func (w *streamWriter) writeContent(n *inode) {
	for offset := 0; offset < len(n.data); offset += pageSize {
		page := n.data[offset:min(offset+pageSize, len(n.data))]
		if w.detail == changedPages && n.cleanPages[offset/pageSize] {
			_ = w.out.Keep(int64(len(page)))
		} else {
			_ = w.out.Content(int64(offset), page)
		}
	}
}

// state has the mode and the content of each absolute path.
type state map[string]string

func describe(mode uint32, data []byte) string {
	return fmt.Sprintf("%o %x", mode, sha256.Sum256(data))
}

func (m *model) state() state {
	result := state{}
	for _, n := range m.names() {
		result["/"+n.path] = describe(n.mode, n.data)
	}
	return result
}

// changedPaths lists the paths that differ from another state, in a tree's order.
func (s state) changedPaths(other state) []string {
	both := maps.Clone(s)
	maps.Copy(both, other)
	var paths []string
	for name := range both {
		if s[name] != other[name] {
			paths = append(paths, name)
		}
	}
	slices.SortFunc(paths, func(a, b string) int { return slices.Compare(strings.Split(a, "/"), strings.Split(b, "/")) })
	return paths
}
