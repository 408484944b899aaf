package undo

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// applier switches the live files, and remembers how to switch them back.
type applier struct {
	from     cursor
	to       cursor
	rollback []func() error
}

// apply makes all the edits. If one fails, as when the overlay has no room to record a deletion, it reverses the rest.
// The files that it takes away stay in the staging directory.
func (u *undo) apply() error {
	a := &applier{from: cursor{root: u.root}, to: cursor{root: u.root}}
	defer a.from.close()
	defer a.to.close()

	err := a.applyAll(u.edits)
	if err == nil {
		return nil
	}
	for _, reverse := range slices.Backward(a.rollback) {
		if failure := reverse(); failure != nil {
			// This error must not pass for the first one, which tells the user that nothing has changed.
			return fmt.Errorf("the undo is incomplete: %s, and then: %w", err.Error(), errors.New(failure.Error()))
		}
	}
	return fmt.Errorf("nothing was undone: %w", err)
}

func (a *applier) applyAll(edits []*edit) error {
	// Moves come first, because a replacement may need the name that a move frees.
	for _, e := range edits {
		if e.GetAction() == guestpb.UndoEdit_ACTION_MOVE {
			if err := a.move(string(e.GetSource()), e.path); err != nil {
				return fmt.Errorf("move %q back: %w", e.GetSource(), err)
			}
		}
	}

	for _, e := range edits {
		var err error
		if e.GetAction() == guestpb.UndoEdit_ACTION_UPDATE {
			err = a.update(e)
		} else if e.replaces() && e.top == e && !e.kept {
			err = a.replace(e)
		}
		if err != nil {
			return fmt.Errorf("restore %q: %w", e.path, err)
		}
	}
	return nil
}

func (a *applier) replace(e *edit) error {
	discarded := e.staged + ".old"
	neitherIsDir := !isType(e.GetExpected(), unix.S_IFDIR) && !isType(e.GetWanted(), unix.S_IFDIR)
	if e.discards() && e.GetWanted() != nil && neitherIsDir {
		// With one rename over the old file, a watcher never sees the name go away.
		if err := a.link(e.path, discarded); err != nil {
			return err
		}
		if err := a.rename(e.staged, e.path); err != nil {
			return err
		}
		a.rollback = append(a.rollback, func() error { return a.rename(discarded, e.path) })
		return nil
	}

	if e.discards() {
		if err := a.move(e.path, discarded); err != nil {
			return err
		}
	}
	if e.GetWanted() == nil {
		return nil
	}
	return a.move(e.staged, e.path)
}

// move renames a file or a directory to a name that is free.
func (a *applier) move(from, to string) error {
	if err := a.rename(from, to); err != nil {
		return err
	}
	a.rollback = append(a.rollback, func() error { return a.rename(to, from) })
	return nil
}

func (a *applier) rename(from, to string) error {
	source, destination, err := a.find(from, to)
	if err != nil {
		return err
	}
	return os.NewSyscallError("rename", unix.Renameat(source.dirFD, source.name, destination.dirFD, destination.name))
}

func (a *applier) link(from, to string) error {
	source, destination, err := a.find(from, to)
	if err != nil {
		return err
	}
	return os.NewSyscallError("link", unix.Linkat(source.dirFD, source.name, destination.dirFD, destination.name, 0))
}

func (a *applier) find(from, to string) (source, destination place, err error) {
	source, err = a.from.find(from)
	if err != nil {
		return source, destination, err
	}
	destination, err = a.to.find(to)
	return source, destination, err
}

func (a *applier) update(e *edit) error {
	// An update can fail halfway, so its reversal is registered first.
	a.rollback = append(a.rollback, func() error { return a.change(e.path, e.GetWanted(), e.GetExpected()) })
	return a.change(e.path, e.GetExpected(), e.GetWanted())
}

// change alters the metadata of a file that stays in place.
func (a *applier) change(file string, from, to *guestpb.FileState) error {
	at, err := a.to.find(file)
	if err != nil {
		return err
	}
	if err := setMetadata(at, to, from.GetAttributes()); err != nil {
		return err
	}
	// A directory's time says when its entries last changed, which may well be later work.
	if isType(to, unix.S_IFDIR) || from.GetModified() == to.GetModified() {
		return nil
	}
	return setTimes(at, to)
}
