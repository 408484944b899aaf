package controltest

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"strconv"
	"syscall"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// transfer is an upload or a download.
type transfer struct {
	fileTarget

	request *guestpb.Transfer
	body    []byte
	// header is that of the response.
	header http.Header
}

// transfer makes a handler of a function that returns the response's body.
func (g *Guest) transfer(serve func(*transfer) ([]byte, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, req *http.Request) {
		t, err := g.readTransfer(req)
		if err != nil {
			rpc.WriteError(w, err)
			return
		}
		t.header = w.Header()
		reply, err := serve(t)
		if err != nil {
			rpc.WriteError(w, err)
			return
		}
		w.Header().Set("Content-Length", strconv.Itoa(len(reply)))
		_, _ = w.Write(reply) // the client reports a broken connection
	}
}

func (g *Guest) readTransfer(req *http.Request) (*transfer, error) {
	body, err := io.ReadAll(req.Body)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the body is incomplete: %v", err)
	}
	request, err := guestapi.ParseTransfer(req)
	if err != nil {
		return nil, err
	}
	target, err := g.resolveTarget(request.GetTarget())
	if err != nil {
		return nil, err
	}
	return &transfer{fileTarget: target, request: request, body: body}, nil
}

func (g *Guest) downloadFile(t *transfer) ([]byte, error) {
	if within("/proc", t.path) {
		return nil, nil // a fake process has no mappings
	}
	data, err := g.files.read(t.user, t.path)
	if err != nil {
		return nil, err
	}
	t.header.Set(guestapi.SizeHeader, strconv.Itoa(len(data)))
	data = data[min(int(t.request.GetOffset()), len(data)):]
	if length := int(t.request.GetLength()); length > 0 {
		data = data[:min(length, len(data))]
	}
	return data, nil
}

func (g *Guest) uploadFile(t *transfer) ([]byte, error) {
	if err := g.files.write(t.user, t.path, t.body, t.request.Mode, t.request.GetAttributes()); err != nil {
		return nil, err
	}
	return g.describeUpload(t)
}

func (g *Guest) describeUpload(t *transfer) ([]byte, error) {
	described, err := g.stat(t.path, t.detailed)
	if err != nil {
		return nil, err
	}
	reply, err := proto.Marshal(described)
	if err != nil {
		return nil, fmt.Errorf("encode the entry: %w", err)
	}
	return reply, nil
}

func (g *Guest) downloadArchive(t *transfer) ([]byte, error) {
	entries, err := g.files.list(t.user, t.path)
	if err != nil {
		return nil, err
	}
	// The writer keeps its first error for Close.
	var packed bytes.Buffer
	out := tar.NewWriter(&packed)
	for _, e := range entries {
		header := &tar.Header{Name: e.name, Mode: int64(e.mode &^ syscall.S_IFMT), ModTime: e.modified}
		var content []byte
		switch {
		case e.is(syscall.S_IFDIR):
			header.Name += "/"
		case e.is(syscall.S_IFLNK):
			header.Typeflag = tar.TypeSymlink
			header.Linkname = string(e.data)
		default:
			content = e.data
		}
		header.Size = int64(len(content))
		_ = out.WriteHeader(header)
		_, _ = out.Write(content)
	}
	if err := out.Close(); err != nil {
		return nil, fmt.Errorf("pack %s: %w", t.path, err)
	}
	return packed.Bytes(), nil
}

func (g *Guest) uploadArchive(t *transfer) ([]byte, error) {
	if err := g.files.mkdir(t.user, t.path, 0o755); err != nil {
		return nil, err
	}
	err := archive.Walk(bytes.NewReader(t.body), func(header *tar.Header, content io.Reader) error {
		name := path.Join(t.path, header.Name) //nolint:gosec // the file system is a map in memory
		mode := uint32(header.Mode) & 0o777
		switch header.Typeflag {
		case tar.TypeDir:
			return g.files.mkdir(t.user, name, mode)
		case tar.TypeSymlink:
			return g.files.symlink(t.user, header.Linkname, name)
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return fmt.Errorf("%w: %w", archive.ErrInvalid, err)
		}
		return g.files.write(t.user, name, data, &mode, nil)
	})
	if errors.Is(err, archive.ErrInvalid) {
		return nil, errdefs.New(errdefs.Invalid, "%q: %v", t.path, err)
	}
	if err != nil {
		return nil, err
	}
	return g.describeUpload(t)
}
