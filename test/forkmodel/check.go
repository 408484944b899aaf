package forkmodel

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// CheckAll checks every file and every mapping.
func (b *Batch) CheckAll() {
	for _, at := range below(b.model.top()) {
		b.checkPlace(at)
	}
	b.checkProcesses(1)
}

// CheckSome checks a few files and mappings. The others stay untouched, as most of a real sandbox does between two
// checkpoints.
func (b *Batch) CheckSome() {
	for range 4 {
		b.checkPlace(b.someName())
		if at := b.someFile(); at.node != nil {
			b.checkPlace(at)
		}
	}
	b.checkProcesses(4)
}

// CheckDisk checks that the disk's usage has not changed since the last CheckDisk, if no request has come in between.
func (b *Batch) CheckDisk() {
	version := b.model.requests
	b.ask("", func(reply string) error { return b.model.disk.observe("the disk's usage", version, reply) }, "df")
	b.model.requests = version
}

// CheckEmptyDisk checks that the disk's usage is the same as at every other call. Call it before Plant and after Clear.
func (b *Batch) CheckEmptyDisk() {
	b.ask("", func(reply string) error { return b.model.emptyDisk.observe("the empty disk's usage", 0, reply) }, "df")
}

// observe records a value, and checks it against the value that was recorded for the same version.
func (f *fact) observe(what string, version int, value string) error {
	if f.value != "" && f.version == version {
		return same(what, value, f.value)
	}
	*f = fact{version, value}
	return nil
}

func (b *Batch) checkPlace(at place) {
	if at.node == nil {
		b.ask("", want(unix.ENOENT), "look", at.path)
		return
	}
	b.ask(fmt.Sprint("node ", at.node.id), b.describes(at.node), "look", at.path)
}

// checkProcesses checks one in n of the open files and mappings.
func (b *Batch) checkProcesses(n int) {
	for _, b.process = range b.model.processes {
		for slot, file := range b.process.files {
			if file != nil && b.oneIn(n) {
				b.ask(fmt.Sprint("node ", file.id), b.describes(file), "describe", firstSlotFD+slot)
			}
		}
		for slot, m := range b.process.mappings {
			if m != nil && m.protection != unix.PROT_NONE && b.oneIn(n) {
				b.checkMapping(slot, m)
			}
		}
	}
	b.process = b.model.processes[0]
}

func (b *Batch) checkMapping(slot int, m *mapping) {
	note := fmt.Sprintf("slot %d, shared: %t, protection %d", slot, m.shared, m.protection)
	if m.backing != nil {
		note += fmt.Sprintf(", node %d from page %d", m.backing.id, m.first)
	}
	start, end := m.bounds()
	for start < end {
		stop := start
		for stop < end && !m.unspecified[stop/pageSize] {
			stop = min(stop+pageSize, end)
		}
		if stop > start {
			b.ask(note, want(sums(read(m.at, start, stop-start))), "sum", m.address(slot, start), stop-start)
		}
		start = stop + pageSize
	}
}

// The fields of the helper's description of a file.
const (
	inodeField = iota
	mtimeField
	ctimeField
	metadataField
	contentField
	fieldCount
)

// describes returns a check that the helper's description of a file matches the node as it is now.
func (b *Batch) describes(n *node) func(string) error {
	links := n.links
	content := n.target
	switch {
	case n.is(unix.S_IFREG):
		content = fmt.Sprint(n.size, sums(read(n.content.at, 0, n.size)))
	case n.is(unix.S_IFDIR):
		content = strings.Join(n.names(), " ")
		// File systems differ in how they count the links of a directory, so the helper reports none.
		links = 0
	}
	metadata := fmt.Sprintf("%o %d %s", n.mode, links, n.attribute)
	// The batch may change the node again before the reply is checked.
	version := n.version
	mapped := n.mapped
	named := n.links > 0

	return func(reply string) error {
		fields := strings.Split(reply, "|")
		if len(fields) != fieldCount {
			return fmt.Errorf("the reply is %q, and should describe %s: %s", reply, metadata, content)
		}
		gotContent := fields[contentField]
		var errs []error
		if !n.memfd {
			errs = append(errs, same("the mode, link count and attribute", fields[metadataField], metadata))
		}
		if n.is(unix.S_IFDIR) {
			gotContent = strings.Join(slices.Sorted(slices.Values(namesIn(gotContent))), " ")
		}
		errs = append(errs, same("the content", gotContent, content))
		if n.fromTemplate {
			return errors.Join(errs...)
		}

		if n.is(unix.S_IFDIR) {
			errs = append(errs, n.order.observe("the order of the entries", version, fields[contentField]))
		}
		if named {
			errs = append(errs, b.model.observeInode(n, fields[inodeField]))
		}
		if !mapped {
			errs = append(errs,
				n.mtime.observe("mtime", version, fields[mtimeField]),
				n.ctime.observe("ctime", version, fields[ctimeField]))
		}
		return errors.Join(errs...)
	}
}

// observeInode checks that a node keeps its inode number, and that no other node of the tree has that number.
func (m *Model) observeInode(n *node, inode string) error {
	if n.inode.value == "" {
		for _, at := range below(m.top()) {
			if at.node.inode.value == inode {
				return fmt.Errorf("%s has the inode number %s too", at.path, inode)
			}
		}
	}
	return n.inode.observe("the inode number", 0, inode)
}
