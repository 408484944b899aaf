package builder

import (
	"context"
	"io"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// NewTree returns an empty tree that obeys the limit on a template's size, and the disk's reserve. It must be closed.
func (b *Builder) NewTree() (*unpack.Tree, error) {
	tree, err := unpack.New(b.Images.Dir, b.MaxSize)
	if err != nil {
		return nil, err
	}
	tree.KeepReserve(b.Snapshots.Chunks.Reserve)
	return tree, nil
}

// MakeImage calls fill with an empty tree, writes that tree as an intermediate image, and returns the image's digest.
func (b *Builder) MakeImage(fill func(*unpack.Tree) error) (string, error) {
	tree, err := b.NewTree()
	if err != nil {
		return "", err
	}
	defer tree.Close()

	if err := fill(tree); err != nil {
		return "", err
	}
	return b.importArchive(b.Images, tree.Archive)
}

// importArchive converts the tar archive that write produces into an image, and returns the image's digest.
func (b *Builder) importArchive(into image.Cache, write func(io.Writer) error) (digest string, err error) {
	sizeGuard := &sizeLimit{limit: b.MaxSize}
	diskGuard := b.Snapshots.Chunks.Reserve.CopyGuard(context.Background(), into.Dir)
	err = relay.Pipe(
		func(w io.Writer) error { return write(io.MultiWriter(sizeGuard, diskGuard, w)) },
		func(r io.Reader) (err error) {
			digest, err = into.Import(r)
			return err
		},
	)
	return digest, err
}

// sizeLimit is a writer that only counts bytes, and fails once the count exceeds its limit.
type sizeLimit struct {
	limit   int64
	written int64
}

func (l *sizeLimit) Write(p []byte) (int, error) {
	l.written += int64(len(p))
	if l.written > l.limit {
		return 0, errdefs.New(errdefs.TooLarge, "the image is over the limit of %s", sandbox.FormatBytes(l.limit)).
			WithHint("make the image smaller, or ask the operator to raise --max-template-size")
	}
	return len(p), nil
}
