package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// lastPassFile is in a capture that was made in two passes. It refers to the stream of the first pass, in LayerFile.
const lastPassFile = "last-pass"

// spoolLayer writes one pass over the guest's files into a capture's directory. unchanged is the guest's word that a
// first pass found every file as the base has it.
func (m *machine) spoolLayer(
	ctx context.Context, req *runnerpb.CaptureRequest, dir string, pass guestapi.Pass,
) (unchanged bool, err error) {
	const roomForNames = 512 << 20
	stream, err := m.agent.ReadLayer(ctx, req.GetId(), req.GetBase(), pass, m.shape.Disk+m.shape.Disk/64+roomForNames)
	if err != nil {
		return false, err
	}
	defer stream.Close()
	name := LayerFile
	if pass == guestapi.LastPass {
		name = lastPassFile
	}
	f, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return false, err
	}
	_, err = io.CopyBuffer(m.reserve.Writer(ctx, f), stream, make([]byte, 256<<10))
	return stream.Unchanged(), errors.Join(err, f.Close())
}

// OpenLayer returns the stream of the guest's files from a capture's directory. It is for the server, which parses it.
func OpenLayer(dir string) (io.ReadCloser, error) {
	first, err := os.Open(filepath.Join(dir, LayerFile))
	if err != nil {
		return nil, err
	}
	last, err := os.Open(filepath.Join(dir, lastPassFile))
	if errors.Is(err, fs.ErrNotExist) {
		return first, nil
	} else if err != nil {
		return nil, errors.Join(err, first.Close())
	}
	info, err := first.Stat()
	if err != nil {
		return nil, errors.Join(fmt.Errorf("measure the first pass: %w", err), first.Close(), last.Close())
	}
	return splicedLayer{layerstream.Splice(io.NewSectionReader(first, 0, info.Size()), last), first, last}, nil
}

type splicedLayer struct {
	io.ReadCloser

	first, last *os.File
}

func (s splicedLayer) Close() error {
	return errors.Join(s.ReadCloser.Close(), s.first.Close(), s.last.Close())
}
