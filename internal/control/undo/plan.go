package undo

import (
	"cmp"
	"context"
	"path"
	"slices"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The actions of an edit, which proto/paddock/guest/v1/undo.proto explains.
const (
	check   = guestpb.UndoEdit_ACTION_UNSPECIFIED
	replace = guestpb.UndoEdit_ACTION_REPLACE
	update  = guestpb.UndoEdit_ACTION_UPDATE
	move    = guestpb.UndoEdit_ACTION_MOVE
)

// edit is what an undo does at one path.
type edit struct {
	action guestpb.UndoEdit_Action
	path   string
	// expected is what the step left, and wanted is what was there before. Either may be nil.
	expected *snapshot.File
	wanted   *snapshot.File
	// source is the path to move, or the path to which wanted is a hard link.
	source string
	// rewritten says that a regular file stays one, but gets other content.
	rewritten bool
	// contents has the edits of everything in a directory that is replaced, at any depth.
	contents []*edit
}

// all returns the edit and its contents.
func (e *edit) all() []*edit { return append([]*edit{e}, e.contents...) }

// plan has the edits that take a sandbox's files from the snapshot after a step to the snapshot before it.
type plan struct {
	// comparison goes from before the step to after it.
	comparison snapshot.Comparison
	// except has the absolute paths that stay as they are.
	except []string
	// touch gives the files that are rewritten the current time. With their old times, make and similar tools would take
	// whatever later steps have built from them to be up to date.
	touch bool
	// edits leaves out those that are in another edit's contents.
	edits []*edit
}

func newPlan(ctx context.Context, comparison snapshot.Comparison, except []string) (*plan, error) {
	comparison.Also = snapshot.DifferInDetail
	p := &plan{comparison: comparison, except: except}
	err := comparison.Each(ctx, func(change snapshot.Change) error { return p.add(ctx, change) })
	if err != nil {
		return nil, err
	}
	if err := p.findMoves(ctx); err != nil {
		return nil, err
	}
	if err := p.findLinks(ctx); err != nil {
		return nil, err
	}
	return p, nil
}

func (p *plan) isExcepted(file string) bool {
	return slices.ContainsFunc(p.except, func(except string) bool { return sandbox.IsWithin(file, except) })
}

func (p *plan) leadsToException(dir string) bool {
	return slices.ContainsFunc(p.except, func(except string) bool { return sandbox.IsWithin(except, dir) })
}

func (p *plan) add(ctx context.Context, change snapshot.Change) error {
	e := &edit{action: replace, path: change.Path(), expected: change.After, wanted: change.Before}
	if p.isExcepted(e.path) {
		return nil
	}
	sameContent, err := p.comparison.SameContent(ctx, e.wanted, e.expected)
	if err != nil {
		return err
	}
	e.rewritten = !sameContent && e.wanted.Is(syscall.S_IFREG) && e.expected.Is(syscall.S_IFREG)
	if mayBeGitIndex(e.wanted) && mayBeGitIndex(e.expected) {
		refreshed, err := p.onlyRefreshed(ctx, e)
		if err != nil || refreshed {
			return err
		}
		e.rewritten = false // Git compares the index's time with those of the files, to find the entries that are in doubt.
	}
	if sameContent && !snapshot.Relinked(e.wanted, e.expected) {
		e.action = update
	} else if e.expected.Is(syscall.S_IFDIR) && p.leadsToException(e.path) {
		return nil // The directory must stay, so its other contents are removed one by one.
	}

	if len(p.edits) > 0 {
		last := p.edits[len(p.edits)-1]
		if last.action == replace && sandbox.IsWithin(path.Dir(e.path), last.path) {
			last.contents = append(last.contents, e)
			return nil
		}
	}
	p.edits = append(p.edits, e)
	return nil
}

// flatten returns every edit, with each directory before its contents.
func (p *plan) flatten() []*edit {
	var edits []*edit
	for _, e := range p.edits {
		edits = append(edits, e)
		edits = append(edits, e.contents...)
	}
	return edits
}

// Change is a path that an undo has changed.
type Change struct {
	Path string
	// Type is the API's name for what the undo did: added, removed or changed.
	Type  string
	IsDir bool
	// Contents counts the paths that were added or removed within a directory.
	Contents int
}

func (e *edit) change() Change {
	change := Change{
		Path:     e.path,
		Type:     paddock.Changed,
		IsDir:    cmp.Or(e.wanted, e.expected).Is(syscall.S_IFDIR),
		Contents: len(e.contents),
	}
	if e.expected == nil {
		change.Type = paddock.Added
	} else if e.wanted == nil {
		change.Type = paddock.Removed
	}
	return change
}
