package controltest

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// undoEdit is an edit with the content of its wanted file.
type undoEdit struct {
	*guestpb.UndoEdit

	content []byte
}

// undo serves the undo route. Unlike the real guest agent, it checks only the mode and content of the edited paths.
func (g *Guest) undo(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	step := g.BeginStep(&guestpb.Step{Id: query.Get("id"), Kind: string(sandbox.UndoStep), Text: query.Get("step")})
	edits, err := readUndoEdits(r.Body)
	if err == nil {
		err = g.files.undo(edits)
	}
	if err != nil {
		step.Cancel()
		rpc.WriteError(w, err)
		return
	}
	step.End()
}

func readUndoEdits(body io.Reader) ([]*undoEdit, error) {
	in := bufio.NewReader(body)
	var edits []*undoEdit
	for {
		frame := &guestpb.UndoFrame{}
		if err := protodelim.UnmarshalFrom(in, frame); err != nil {
			return nil, fmt.Errorf("read the undo's edits: %w", err)
		}
		if frame.GetEnd() {
			return edits, nil
		}
		if edit := frame.GetEdit(); edit != nil {
			edits = append(edits, &undoEdit{UndoEdit: edit, content: make([]byte, edit.GetWanted().GetSize())})
		}
		copy(edits[len(edits)-1].content[frame.GetOffset():], frame.GetData())
	}
}

func (n *node) matches(state *guestpb.FileState) bool {
	if n == nil || state == nil {
		return n == nil && state == nil
	}
	digest := guestapi.NewDigest()
	digest.Add(0, n.data)
	return n.mode == state.GetMode() && (len(state.GetDigest()) == 0 || bytes.Equal(digest.Finish(), state.GetDigest()))
}

func (f *fileSystem) undo(edits []*undoEdit) error {
	f.Lock()
	defer f.Unlock()
	for _, edit := range edits {
		if !f.nodes[string(edit.GetPath())].matches(edit.GetExpected()) {
			return errdefs.New(errdefs.Conflict, "later work has touched %q", edit.GetPath())
		}
	}

	old := maps.Clone(f.nodes)
	for _, edit := range edits {
		name, source := string(edit.GetPath()), string(edit.GetSource())
		switch {
		case edit.GetAction() == guestpb.UndoEdit_ACTION_MOVE:
			for moved, n := range old {
				if within(source, moved) {
					f.nodes[name+moved[len(source):]] = n
				}
			}
		case edit.GetWanted() == nil:
			delete(f.nodes, name)
		default:
			f.nodes[name] = f.wantedNodeLocked(edit, old[name])
		}
	}
	f.lastWrite = time.Now()
	return nil
}

func (f *fileSystem) wantedNodeLocked(edit *undoEdit, old *node) *node {
	wanted := edit.GetWanted()
	n := f.newNodeLocked(user{uid: wanted.GetUid()}, wanted.GetMode())
	n.data = slices.Concat(edit.content, wanted.GetTarget())
	if edit.GetAction() == guestpb.UndoEdit_ACTION_UPDATE {
		n.data = old.data
	}
	if !edit.GetTouch() {
		n.modified = time.Unix(0, wanted.GetModified())
	}
	return n
}
