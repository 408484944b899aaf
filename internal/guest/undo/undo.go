// Package undo takes back one step's changes to files while the sandbox keeps running. It runs in the guest agent.
//
// The server sends an edit for each path, with the state that the step left there and the state from before the step.
// An undo applies all of its edits or none, in three phases:
//
//  1. It builds the earlier files in a staging directory (stage.go). A full disk or a broken stream ends it here.
//  2. It checks that the live files are still as the step left them (check.go).
//  3. With the user's processes frozen, it checks again whatever has changed since, and switches the files by renames
//     (apply.go). No process ever sees a file that is half written, or a mixture of old and new files.
package undo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"runtime/debug"
	"slices"
	"sync"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// manyEdits is the size of an undo after which the guest agent returns its memory at once.
const manyEdits = 1000

// errAllKept ends an undo that has only logs to leave alone, so that no step is recorded for it.
var errAllKept = errors.New("there is nothing to undo")

type (
	// TrackFunc calls run as a step with the given ID and text. It records no step if run fails.
	TrackFunc = func(ctx context.Context, id, text string, run func() error) error
	// ExclusivelyFunc calls run while nothing else in the guest can write a file.
	ExclusivelyFunc = func(ctx context.Context, run func() error) error
)

// Service applies undos, one at a time.
type Service struct {
	track       TrackFunc
	exclusively ExclusivelyFunc
	// root is put before every path. It is empty except in tests.
	root string

	mu sync.Mutex
	// lastID and lastReply answer a retry that was sent while the first try was still being applied.
	lastID    string
	lastReply *guestpb.UndoResponse
}

// New returns a service.
func New(track TrackFunc, exclusively ExclusivelyFunc) *Service {
	return &Service{track: track, exclusively: exclusively}
}

// AddRoutes registers the undo route.
func (s *Service) AddRoutes(mux *http.ServeMux) { mux.HandleFunc("POST "+guestapi.UndoPath, s.serve) }

func (s *Service) serve(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	reply, err := s.undoOnce(r.Context(), query.Get("id"), query.Get("step"), r.Body)
	// The server would see a broken connection, and not the answer, if the guest stopped reading early.
	_, _ = io.Copy(io.Discard, r.Body)
	if errors.Is(err, unix.ENOSPC) {
		err = errdefs.New(errdefs.DiskFull, "the sandbox's disk has no room for the files that the undo brings back").
			WithHint("nothing was changed, so free some space and try again")
	}
	if err != nil {
		rpc.WriteError(w, err)
		return
	}
	encoded, _ := proto.Marshal(reply) // A message without strings can always be encoded.
	_, _ = w.Write(encoded)            //nolint:gosec // The reply is protobuf for the server, and never a page.
}

func (s *Service) undoOnce(ctx context.Context, id, step string, frames io.Reader) (*guestpb.UndoResponse, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.lastReply != nil && id == s.lastID {
		return s.lastReply, nil
	}

	reply := &guestpb.UndoResponse{}
	count := 0
	err := s.track(ctx, id, step, func() error {
		u := &undo{root: s.root, byPath: map[string]*edit{}}
		err := u.run(ctx, frames, s.exclusively)
		reply.Kept = u.keptPaths()
		count = len(u.edits)
		return err
	})
	if count > manyEdits {
		go debug.FreeOSMemory()
	}
	if errors.Is(err, errAllKept) {
		return reply, nil
	}
	if err != nil {
		return nil, err
	}
	s.lastID = id
	s.lastReply = reply
	return reply, nil
}

// undo is one undo that is under way.
type undo struct {
	root   string
	edits  []*edit
	byPath map[string]*edit
}

// edit is what the server asked for at one path, and what the guest agent has found out about it.
type edit struct {
	*guestpb.UndoEdit

	path string
	// top is the outermost edit that is replaced along with this one, which may be this edit itself. Only such an
	// edit is renamed.
	top *edit
	// staged is the path of the wanted file in the staging directory.
	staged string
	// linked is the inode of the live file, if a staged file has been made a hard link to it.
	linked uint64
	// moved says that another edit renames the expected file, which is then not discarded.
	moved bool
	// kept says that the file is a log, which the undo leaves alone.
	kept bool
	// checked identifies the version of the live file that was found to be as expected.
	checked version
}

func (e *edit) replaces() bool { return e.GetAction() == guestpb.UndoEdit_ACTION_REPLACE }

// discards reports whether the undo takes the live file at this path out of the file system.
func (e *edit) discards() bool { return e.replaces() && e.GetExpected() != nil && !e.top.moved }

func (u *undo) run(ctx context.Context, frames io.Reader, exclusively ExclusivelyFunc) error {
	stagingDir := u.root + guestapi.UndoDir
	// A snapshot that was taken during an undo may have left a staging directory behind.
	if err := os.RemoveAll(stagingDir); err != nil {
		return fmt.Errorf("clear the staging directory: %w", err)
	}
	if err := os.Mkdir(stagingDir, 0o700); err != nil {
		return fmt.Errorf("create the staging directory: %w", err)
	}
	defer func() {
		if err := os.RemoveAll(stagingDir); err != nil {
			log.Print("paddock-guest: remove the staging directory: ", err)
		}
	}()

	if err := u.stage(frames); err != nil {
		return err
	}
	// The first check does the slow reading while the processes still run.
	if err := u.check(ctx); err != nil {
		return err
	}
	return exclusively(ctx, func() error {
		if err := u.check(ctx); err != nil {
			return err
		}
		if !slices.ContainsFunc(u.edits, func(e *edit) bool { return !e.kept }) {
			return errAllKept
		}
		return u.apply()
	})
}

func (u *undo) keptPaths() [][]byte {
	var paths [][]byte
	for _, e := range u.edits {
		if e.kept {
			paths = append(paths, e.GetPath())
		}
	}
	return paths
}
