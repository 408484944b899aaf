package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// saveLayer writes one pass over the guest's files into the capture's directory. unchanged is set if the guest
// reports that a first pass found every file to be the same as in the base.
func (c *capture) saveLayer(ctx context.Context, pass guestapi.Pass) (unchanged bool, err error) {
	stream, err := c.requestLayer(ctx, pass)
	if err != nil {
		return false, err
	}
	defer stream.Close()

	name := LayerFile
	if pass == guestapi.LastPass {
		name = lastPassFile
	}
	if err := c.copyLayer(ctx, stream, name); err != nil {
		return false, err
	}
	return stream.Unchanged(), nil
}

func (c *capture) requestLayer(ctx context.Context, pass guestapi.Pass) (*guestapi.LayerReader, error) {
	limit := guestapi.MaxLayerSize(c.machine.resources.Disk)
	return c.machine.agent.ReadLayer(ctx, c.req.GetId(), c.req.GetBase(), pass, limit)
}

// copyLayer writes a stream of the guest's files to a new file in the capture's directory.
func (c *capture) copyLayer(ctx context.Context, stream io.Reader, name string) error {
	file, err := os.OpenFile(filepath.Join(c.dir, name), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, copyErr := io.CopyBuffer(c.runner.config.Reserve.Writer(ctx, file), stream, make([]byte, 256<<10))
	if err := errors.Join(copyErr, file.Close()); err != nil {
		return fmt.Errorf("save the guest's files: %w", err)
	}
	return nil
}

// OpenLayer opens the stream of the guest's files in a capture's directory, for the server to parse. The two passes
// of a capture are combined into one stream.
func OpenLayer(dir string) (io.ReadCloser, error) {
	firstPass, err := os.Open(filepath.Join(dir, LayerFile))
	if err != nil {
		return nil, err
	}
	lastPass, err := os.Open(filepath.Join(dir, lastPassFile))
	if errors.Is(err, fs.ErrNotExist) {
		return firstPass, nil
	}
	if err != nil {
		return nil, errors.Join(err, firstPass.Close())
	}

	info, err := firstPass.Stat()
	if err != nil {
		return nil, errors.Join(err, firstPass.Close(), lastPass.Close())
	}
	spliced := layerstream.Splice(io.NewSectionReader(firstPass, 0, info.Size()), lastPass)
	return splicedLayer{ReadCloser: spliced, firstPass: firstPass, lastPass: lastPass}, nil
}

// splicedLayer closes the files of both passes together with the combined stream.
type splicedLayer struct {
	io.ReadCloser

	firstPass, lastPass *os.File
}

func (s splicedLayer) Close() error {
	return errors.Join(s.ReadCloser.Close(), s.firstPass.Close(), s.lastPass.Close())
}
