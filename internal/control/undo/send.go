package undo

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"syscall"

	"google.golang.org/protobuf/encoding/protodelim"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func (e *edit) needsDigest() bool { return e.expected.Is(syscall.S_IFREG) }

func (e *edit) needsContent() bool {
	return e.action == replace && e.wanted.Is(syscall.S_IFREG) && e.source == ""
}

// sender writes a plan as the body of the guest agent's undo route.
type sender struct {
	out      *bufio.Writer
	expected *snapshot.ContentReader
	wanted   *snapshot.ContentReader
	digest   *guestapi.Digest
}

// send writes the plan's frames. After an error the last frame is missing, so the guest changes nothing.
func (p *plan) send(ctx context.Context, w io.Writer) error {
	edits := p.flatten()
	var expected, wanted []*snapshot.File
	for _, e := range edits {
		if e.needsDigest() {
			expected = append(expected, e.expected)
		}
		if e.needsContent() {
			wanted = append(wanted, e.wanted)
		}
	}

	s := &sender{
		out:      bufio.NewWriterSize(w, 256<<10),
		expected: p.comparison.To.ReadContents(ctx, expected),
		wanted:   p.comparison.From.ReadContents(ctx, wanted),
		digest:   guestapi.NewDigest(),
	}
	defer s.expected.Close()
	defer s.wanted.Close()

	for _, e := range edits {
		if err := s.sendEdit(e, p.touch && e.rewritten); err != nil {
			return err
		}
	}
	if err := s.write(&guestpb.UndoFrame{End: true}); err != nil {
		return err
	}
	if err := s.out.Flush(); err != nil {
		return fmt.Errorf("send the undo: %w", err)
	}
	return nil
}

func (s *sender) sendEdit(e *edit, touch bool) error {
	message := &guestpb.UndoEdit{
		Action:   e.action,
		Path:     []byte(e.path),
		Expected: stateOf(e.expected),
		Wanted:   stateOf(e.wanted),
		Source:   []byte(e.source),
		Touch:    touch,
	}
	if e.needsDigest() {
		if err := s.addToDigest(e.expected); err != nil {
			return err
		}
		message.Expected.Digest = s.digest.Finish()
	}
	if err := s.write(&guestpb.UndoFrame{Edit: message}); err != nil {
		return err
	}

	if !e.needsContent() {
		return nil
	}
	return s.wanted.Read(e.wanted, func(offset int64, data []byte) error {
		return s.write(&guestpb.UndoFrame{Offset: offset, Data: data})
	})
}

func (s *sender) addToDigest(file *snapshot.File) error {
	if mayBeGitIndex(file) {
		index, err := readGitIndex(s.expected, file)
		s.digest.Add(0, index)
		return err
	}
	return s.expected.Read(file, func(offset int64, data []byte) error {
		s.digest.Add(offset, data)
		return nil
	})
}

func (s *sender) write(frame *guestpb.UndoFrame) error {
	if _, err := protodelim.MarshalTo(s.out, frame); err != nil {
		return fmt.Errorf("send the undo: %w", err)
	}
	return nil
}

// stateOf returns nil for a nil file.
func stateOf(file *snapshot.File) *guestpb.FileState {
	if file == nil {
		return nil
	}
	state := &guestpb.FileState{
		Mode:     file.Mode,
		Uid:      file.UID,
		Gid:      file.GID,
		Modified: file.Modified.UnixNano(),
		Accessed: file.Accessed(),
		Size:     file.Size,
		Target:   []byte(file.Target),
		Device:   file.Device(),
	}
	for _, attribute := range file.Attributes() {
		state.Attributes = append(state.Attributes,
			&guestpb.FileAttribute{Name: attribute.GetName(), Value: attribute.GetValue()})
	}
	return state
}
