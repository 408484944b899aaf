// Package forkmodel is a model of a directory tree and of processes that have its files open and mapped. It chooses
// random system calls, has a small C program make them in a sandbox, and checks every answer. A model is cheap to copy,
// so a test can follow a whole tree of forks and snapshots.
package forkmodel

import (
	_ "embed"
	"maps"
	"slices"

	"golang.org/x/sys/unix"
)

// Helper is the source of the C program that runs a Batch. Its first comment says how to run it.
//
//go:embed helper/helper.c
var Helper string

// MarkFile is in the helper's working directory. Its size is the number that was last given to Batch.Mark.
const MarkFile = "mark"

// Model is the expected state of one sandbox.
type Model struct {
	dir       string
	root      *node
	processes []*process
	// lastID is the last number that was given to a node or a process.
	lastID int
	// requests counts the requests so far. As long as there is no new request, the disk's usage must stay the same.
	requests int
	disk     fact
	// emptyDisk is the disk's usage before the tree had any files.
	emptyDisk fact
}

// New returns the model of an empty directory, and of a helper that has not been started yet.
func New(dir string, permissions uint32) *Model {
	m := &Model{dir: dir}
	m.root = m.newNode(unix.S_IFDIR | permissions)
	m.root.links = 1
	return m
}

// node is a file, a directory, a symbolic link, or shared memory, which is a file that never had a name.
type node struct {
	id int
	// mode includes the type.
	mode      uint32
	links     int
	attribute string
	size      int
	content   pages
	target    string
	children  map[string]*node
	// formerNames has the names that have been removed from a directory.
	formerNames []string
	// fromTemplate marks a node of the template. An overlay gives it new times and a new inode when it is first changed.
	fromTemplate bool
	// memfd marks a file from memfd_create. Kernels differ in the metadata that they give such a file.
	memfd bool

	// version counts the changes to the node.
	version int
	// mapped is true once the file has been mapped as shared. A kernel may update such a file's times at any moment.
	mapped bool
	// The model cannot predict these, but knows when they must stay the same.
	inode, mtime, ctime, order fact
}

func (n *node) is(kind uint32) bool { return n.mode&unix.S_IFMT == kind }

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.children)) }

// fact is a value that the helper reported when something had a certain version.
type fact struct {
	version int
	value   string
}

// process is one of the helper's processes.
type process struct {
	id       int
	files    [fileSlots]*node
	mappings [mappingSlots]*mapping
	listing  *listing
}

// mapping is a range of a process's memory. Offsets and page indexes count from the start of the backing file.
type mapping struct {
	// backing is nil for private anonymous memory.
	backing    *node
	shared     bool
	protection int
	// first and end bound the mapped pages.
	first, end int
	// private has the pages that a private mapping has written.
	private pages
	// POSIX does not say whether a private mapping sees later changes to its file. In gVisor, a write copies the nearby
	// pages too. So once a private mapping has been written, a page that changes in the file becomes unspecified.
	written     bool
	unspecified map[int]bool
}

// listing is a directory that a process has begun to read.
type listing struct {
	dir *node
	// initial has the names at the start, and changed has those that have come or gone since.
	initial []string
	changed map[string]bool
	seen    []string
}

// Copy returns the model of a fork or checkpoint.
func (m *Model) Copy() *Model {
	copies := nodeCopies{}
	other := *m
	other.root = copies.of(m.root)
	other.processes = nil
	for _, p := range m.processes {
		other.processes = append(other.processes, p.copy(copies.of))
	}
	return &other
}

// CopyFiles returns the model of a sandbox that starts from a snapshot of only the files. Its helper must be started
// again.
func (m *Model) CopyFiles() *Model {
	copies := nodeCopies{}
	other := &Model{dir: m.dir, root: copies.of(m.root), lastID: m.lastID, emptyDisk: m.emptyDisk}
	for _, n := range copies {
		if n.mapped {
			n.mtime = fact{}
		}
		n.inode = fact{}
		n.ctime = fact{}
		n.order = fact{}
		n.mapped = false
	}
	return other
}

// CopyForUndo returns the model of a sandbox in which an undo has brought these files back. No process may have had a
// file open or mapped, either in this model or before the undo.
func (m *Model) CopyForUndo() *Model {
	other := m.CopyFiles()
	other.processes = []*process{{}}
	for _, at := range below(other.top()) {
		if at.node.is(unix.S_IFDIR) {
			at.node.mtime = fact{}
		}
	}
	return other
}

// nodeCopies maps nodes to their copies, so that a node with several names or users is copied once.
type nodeCopies map[*node]*node

func (c nodeCopies) of(n *node) *node {
	if n == nil || c[n] != nil {
		return c[n]
	}
	other := *n
	c[n] = &other
	other.content = maps.Clone(n.content)
	other.children = maps.Clone(n.children)
	for name, child := range n.children {
		other.children[name] = c.of(child)
	}
	return &other
}

// copy copies a process, and replaces each node that the process refers to.
func (p *process) copy(replace func(*node) *node) *process {
	other := &process{id: p.id}
	for slot, file := range p.files {
		other.files[slot] = replace(file)
	}
	for slot, m := range p.mappings {
		if m != nil {
			copied := *m
			copied.backing = replace(m.backing)
			copied.private = maps.Clone(m.private)
			copied.unspecified = maps.Clone(m.unspecified)
			other.mappings[slot] = &copied
		}
	}
	if l := p.listing; l != nil {
		other.listing = &listing{replace(l.dir), l.initial, maps.Clone(l.changed), slices.Clone(l.seen)}
	}
	return other
}

// place is a name in the tree. Its node is nil if the name is free.
type place struct {
	path string
	dir  *node
	name string
	node *node
}

func (p place) child(name string) place {
	return place{path: p.path + "/" + name, dir: p.node, name: name, node: p.node.children[name]}
}

func (m *Model) top() place { return place{path: m.dir, node: m.root} }

// below lists a place and everything below it, with each directory before its children.
func below(top place) []place {
	all := []place{top}
	for _, name := range top.node.names() {
		all = append(all, below(top.child(name))...)
	}
	return all
}

func (m *Model) newNode(mode uint32) *node {
	m.lastID++
	return &node{id: m.lastID, mode: mode, content: pages{}, children: map[string]*node{}}
}

// put makes a name refer to a node, or removes the name if the node is nil.
func (m *Model) put(at place, n *node) {
	if old := at.dir.children[at.name]; old != nil {
		old.links--
		old.version++
		delete(at.dir.children, at.name)
		at.dir.formerNames = append(slices.Clip(at.dir.formerNames), at.name)
	}
	if n != nil {
		n.links++
		n.version++
		at.dir.children[at.name] = n
	}
	at.dir.version++
	for _, p := range m.processes {
		if p.listing != nil && p.listing.dir == at.dir {
			p.listing.changed[at.name] = true
		}
	}
}

// privateMappingsOf lists the private mappings of a file, in all processes.
func (m *Model) privateMappingsOf(file *node) (found []*mapping) {
	for _, p := range m.processes {
		for _, mapped := range p.mappings {
			if mapped != nil && mapped.backing == file && !mapped.shared {
				found = append(found, mapped)
			}
		}
	}
	return found
}

func (m *Model) write(file *node, offset int, data []byte) {
	file.content.write(offset, data, file.content.at)
	file.size = max(file.size, offset+len(data))
	file.version++
	for _, mapped := range m.privateMappingsOf(file) {
		for index := offset / pageSize; index < pagesFor(offset+len(data)); index++ {
			if mapped.written && mapped.private[index] == nil {
				mapped.unspecified[index] = true
			}
		}
	}
}

func (m *Model) truncate(file *node, size int) {
	if size < file.size {
		if tail := pagesFor(size)*pageSize - size; tail > 0 {
			m.write(file, size, make([]byte, tail))
		}
		// Even the private copies of the lost pages go.
		file.content.drop(pagesFor(size), pagesFor(file.size))
		for _, mapped := range m.privateMappingsOf(file) {
			mapped.forget(pagesFor(size), pagesFor(file.size))
		}
	}
	file.size = size
	file.version++
}

// forget removes a private mapping's own copies of some pages.
func (m *mapping) forget(first, end int) {
	m.private.drop(first, end)
	maps.DeleteFunc(m.unspecified, func(index int, _ bool) bool { return index >= first && index < end })
}

func (m *mapping) at(index int) *page {
	if m.private[index] != nil || m.backing == nil {
		return m.private[index]
	}
	return m.backing.content[index]
}

// bounds returns the offsets between which the mapping can be used without going past the end of its file.
func (m *mapping) bounds() (start, end int) {
	start, end = m.first*pageSize, m.end*pageSize
	if m.backing != nil {
		end = min(end, m.backing.size)
	}
	return start, max(start, end)
}
