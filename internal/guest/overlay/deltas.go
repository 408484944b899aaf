package overlay

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/guest/delta"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// deltaReader reads the layer under gVisor, which records each change. Nothing here may walk the layer: gVisor packs
// idle directories away so that checkpoints are quick, and a walk would unpack them.
type deltaReader struct{ guest Guest }

func (d deltaReader) Cut(since Version) (*Cut, error) {
	changes, err := delta.Take(delta.Epoch(since.Number), false)
	if errors.Is(err, delta.ErrMappedWrites) {
		err = d.guest.WithProcessesFrozen(func() (err error) {
			changes, err = delta.Take(delta.Epoch(since.Number), true)
			return err
		})
	}
	if err != nil {
		return nil, err
	}
	return &Cut{
		Version:   Version{Number: uint32(changes.Epoch)},
		Unchanged: changes.Unchanged,
		Size:      changes.Size,
		Stream: func(w io.Writer) error {
			out := layerstream.NewWriter(w)
			return out.Close(changes.WriteTo(out))
		},
		Close: func() { _ = changes.Close() }, // The descriptor is only read.
	}, nil
}

func (d deltaReader) ChangedSince(since Version) bool {
	cut, err := d.Cut(since)
	if err != nil {
		return true
	}
	defer cut.Close()
	return !cut.Unchanged
}

func (deltaReader) LastWrite(context.Context) (time.Time, error) { return delta.LastWrite() }

// serveCapture sends its headers as soon as it has cut the layer, so that the host knows when the guest may run on.
func (d deltaReader) serveCapture(w http.ResponseWriter, _ *http.Request, capture func(ReadFunc) error) {
	var cut *Cut
	err := capture(func(since Version) (_ Version, _ bool, err error) {
		if cut, err = d.Cut(since); err != nil {
			return Version{}, false, err
		}
		return cut.Version, cut.Unchanged, nil
	})
	if err != nil {
		_ = layerstream.NewWriter(w).Close(err) // The host notices a truncated stream.
		return
	}
	defer cut.Close()
	_ = http.NewResponseController(w).Flush() // A broken connection fails the stream too.
	_ = cut.Stream(w)
}
