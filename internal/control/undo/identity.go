package undo

import (
	"context"
	"slices"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// This file keeps the identity of files: it finds the renames and the hard links among a plan's edits.

// findMoves recognizes what the step only renamed. Renaming it back needs no copy, and keeps the working directories
// and open files of processes valid.
func (p *plan) findMoves(ctx context.Context) error {
	byInode := map[snapshot.Inode]*edit{}
	for _, e := range p.edits {
		if e.action == replace && e.expected != nil {
			byInode[e.expected.Inode()] = e
		}
	}

	linked := linkGroups(p.flatten())
	for _, e := range p.edits {
		if e.expected != nil || byInode[e.wanted.Inode()] == nil || !hasWholeGroups(e, linked) {
			continue
		}
		source := byInode[e.wanted.Inode()]
		renamed, err := p.wasRenamed(ctx, e, source)
		if err != nil {
			return err
		}
		if renamed {
			delete(byInode, e.wanted.Inode())
			*e = edit{action: move, path: e.path, wanted: e.wanted, source: source.path}
		}
	}
	return nil
}

// linkGroups returns the edits that bring back a file with several hard links, by that file.
func linkGroups(edits []*edit) map[snapshot.Inode][]*edit {
	groups := map[snapshot.Inode][]*edit{}
	for _, e := range edits {
		if e.action == replace && e.wanted != nil && e.wanted.Linked() {
			groups[e.wanted.Inode()] = append(groups[e.wanted.Inode()], e)
		}
	}
	return groups
}

// hasWholeGroups reports whether no file that an edit brings back also comes back under a name elsewhere. Only such an
// edit may become a move, so that findLinks need not follow a file from one path to another.
func hasWholeGroups(e *edit, all map[snapshot.Inode][]*edit) bool {
	for inode, group := range linkGroups(e.all()) {
		if len(group) != len(all[inode]) {
			return false
		}
	}
	return true
}

// wasRenamed reports whether what the step left at to.path is exactly what it took from from.path.
func (p *plan) wasRenamed(ctx context.Context, from, to *edit) (bool, error) {
	taken := from.all()
	left := slices.DeleteFunc(to.all(), func(e *edit) bool { return e.expected == nil })
	if len(taken) != len(left) {
		return false, nil
	}

	for i := range taken {
		before, after := taken[i].wanted, left[i].expected
		sameName := taken[i].path[len(from.path):] == left[i].path[len(to.path):]
		differ := !sameAccess(before, after) || snapshot.Relinked(before, after) || snapshot.DifferInDetail(before, after)
		if !sameName || differ {
			return false, nil
		}
		same, err := p.comparison.SameContent(ctx, before, after)
		if err != nil || !same {
			return false, err
		}
	}
	return true, nil
}

// findLinks makes the names that were hard links to one file hard links again. If the step left one of the file's
// names alone, they are linked to that name. Otherwise only the first of them gets the content.
func (p *plan) findLinks(ctx context.Context) error {
	edits := p.flatten()
	groups := linkGroups(edits)
	if len(groups) == 0 {
		return nil
	}
	byPath := map[string]*edit{}
	for _, e := range edits {
		byPath[e.path] = e
	}

	names, err := p.comparison.From.LinkedFiles(ctx)
	if err != nil {
		return err
	}
	for _, file := range names {
		name := "/" + file.Path
		own := byPath[name]
		if groups[file.Inode()] == nil || p.isExcepted(name) || (own != nil && own.action == replace) {
			continue
		}
		if own == nil {
			p.edits = append(p.edits, &edit{action: check, path: name, expected: file})
		}
		linkTo(name, groups[file.Inode()])
		delete(groups, file.Inode())
	}
	for _, group := range groups {
		group[0].rewritten = slices.ContainsFunc(group, func(e *edit) bool { return e.rewritten })
		linkTo(group[0].path, group[1:])
	}
	return nil
}

func linkTo(source string, edits []*edit) {
	for _, e := range edits {
		e.source = source
	}
}

func sameAccess(a, b *snapshot.File) bool {
	return a.Mode == b.Mode && a.UID == b.UID && a.GID == b.GID
}
