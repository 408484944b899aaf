package paddock

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/paddock-run/paddock/sdk/go/archive"
)

// Upload copies a local file to the path remote, or merges a local folder into
// the folder remote. It keeps modes, and links within a folder.
func (f *Files) Upload(ctx context.Context, local, remote string) (*Entry, error) {
	source, err := os.Open(local)
	if err != nil {
		return nil, err
	}
	defer source.Close()
	info, err := source.Stat()
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return f.WriteFrom(ctx, remote, source, Mode(info.Mode().Perm()))
	}
	if err := archive.Check(local); err != nil {
		return nil, err
	}
	body, done := piped(func(w io.Writer) error { return archive.Pack(w, local) })
	defer done()
	return fetch[Entry](ctx, f.client, request{method: http.MethodPut, path: f.path + "/files/archive", query: f.query(remote), body: body})
}

// piped returns a body that write makes afresh for each try, and what ends those writes.
func piped(write func(io.Writer) error) (body func() (io.Reader, int64, error), done func()) {
	var last io.Closer = io.NopCloser(nil)
	done = func() { _ = last.Close() }
	return func() (io.Reader, int64, error) {
		done()
		r, w := io.Pipe()
		last = r
		go func() { w.CloseWithError(write(w)) }()
		return r, -1, nil
	}, done
}

// IsDir reports whether a path is a folder or a link to one.
func (f *Files) IsDir(ctx context.Context, path string) (bool, error) {
	entry, err := f.Stat(ctx, path)
	if err != nil {
		return false, err
	}
	if entry.Type != TypeSymlink {
		return entry.Type == TypeDirectory, nil
	}
	_, err = f.Stat(ctx, path+"/.")
	if code := ErrorCode(err); code == "invalid_request" || code == "file_not_found" {
		return false, nil
	}
	return err == nil, err
}

// Download copies a remote file to the path local, or merges a remote folder
// into the folder local. Whatever the sandbox sends, nothing else is written,
// and each file appears whole or not at all.
func (f *Files) Download(ctx context.Context, remote, local string) error {
	folder, err := f.IsDir(ctx, remote)
	if err != nil {
		return err
	}
	if !folder {
		return f.downloadFile(ctx, remote, local)
	}
	// An earlier download may have left a link there, aimed wherever its sandbox chose.
	if info, err := os.Lstat(local); err == nil && info.Mode()&fs.ModeSymlink != 0 {
		return &fs.PathError{Op: "copy to", Path: local, Err: errors.New("it is a link; remove it, or name the folder itself")}
	}
	body, err := f.open(ctx, "/files/archive", remote)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := os.MkdirAll(local, 0o777); err != nil { // less the umask, as mkdir does
		return err
	}
	return archive.Unpack(body, local)
}

func (f *Files) downloadFile(ctx context.Context, remote, local string) error {
	entry, err := f.Stat(ctx, remote)
	if err != nil {
		return err
	}
	mode := fs.FileMode(entry.Mode) & fs.ModePerm
	if entry.Type == TypeSymlink {
		mode = 0o644
	}
	body, err := f.Open(ctx, remote)
	if err != nil {
		return err
	}
	defer body.Close()
	if info, err := os.Lstat(local); err == nil && info.Mode()&(fs.ModeDevice|fs.ModeNamedPipe) != 0 {
		return copyToDevice(local, body)
	}
	if err := os.MkdirAll(filepath.Dir(local), 0o777); err != nil { // less the umask
		return err
	}
	return archive.WriteFile(local, body, mode)
}

// copyToDevice writes to /dev/null and its like, which must not be replaced.
func copyToDevice(name string, body io.Reader) error {
	device, err := os.OpenFile(name, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	_, err = io.Copy(device, body)
	return errors.Join(err, device.Close())
}
