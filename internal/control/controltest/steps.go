package controltest

import (
	"cmp"
	"hash/crc64"
	"io"
	"strings"

	"github.com/paddock-run/paddock/internal/control"
	"github.com/paddock-run/paddock/internal/guest/overlay"
	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// WithSteps gives each command, cell and tool call a snapshot of its own, through the real guest agent's recorder.
// File calls are no steps in a fake guest, and a step does not outlast a pause.
func WithSteps() Option {
	return WithConfig(func(config *control.Config) { config.Snapshots.Steps = true })
}

// stepLayer implements steps.Layer. Each of its cuts has all the files.
type stepLayer struct{ files *fileSystem }

func versionOf(stream []byte) overlay.Version {
	return overlay.Version{Number: 1, Hash: crc64.Checksum(stream, crc64.MakeTable(crc64.ISO))}
}

func (l stepLayer) Cut(since overlay.Version) (*overlay.Cut, error) {
	stream := l.files.layer()
	sent := stream
	if l.files.breakNextCut.Swap(false) {
		sent = stream[:len(stream)/2]
	}
	write := func(w io.Writer) error {
		_, err := w.Write(sent)
		return err
	}
	version := versionOf(stream)
	size := int64(len(stream))
	return &overlay.Cut{Version: version, Unchanged: version == since, Size: size, Stream: write, Close: func() {}}, nil
}

func (l stepLayer) ChangedSince(since overlay.Version) bool {
	return versionOf(l.files.layer()) != since
}

// captureLayer returns the stream of the writable layer, and tells the recorder of the capture.
func (g *Guest) captureLayer(id, base string) (stream []byte) {
	_ = g.steps.Capture(id, base, func(since overlay.Version) (overlay.Version, bool, error) {
		stream = g.files.layer()
		return versionOf(stream), versionOf(stream) == since, nil
	})
	return stream
}

// BreakNextCut makes the stream of the next cut incomplete, as when a full disk has taken the cut's pages.
func (g *Guest) BreakNextCut() { g.files.breakNextCut.Store(true) }

// BeginStep starts a step that is no command, with any label, as a terminal or a tampered guest agent does.
func (g *Guest) BeginStep(label *guestpb.Step) *steps.Step { return g.steps.Begin(label) }

func (c *command) beginStep() {
	if c.info.GetResident() {
		return
	}
	id := c.info.GetId()
	text := cmp.Or(c.info.GetScript(), strings.Join(c.args, " "))
	c.step = c.guest.Load().BeginStep(&guestpb.Step{Id: id, Kind: string(sandbox.KindOfID(id)), Text: text})
}
