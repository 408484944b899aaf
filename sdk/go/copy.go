package paddock

import (
	"context"
	"io"
	"io/fs"
	"net/http"
	"os"

	"github.com/paddock-run/paddock/sdk/go/archive"
)

// Upload copies a local file to the path remote, or merges a local folder into
// the folder remote. New files get the local modes, and existing files keep their
// own. Links within a folder are copied as links.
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
		mode := Mode(info.Mode().Perm())
		if _, err := f.Stat(ctx, remote); err == nil { // the write reports any other failure
			mode = 0
		}
		return f.WriteFrom(ctx, remote, source, mode)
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

// DownloadOptions change what a download may overwrite.
type DownloadOptions struct {
	// Force allows writing into the .git of an existing repository, which is otherwise refused
	// with archive.ErrGitData.
	Force bool
}

// Download copies a remote file to the path local, or merges a remote folder
// into the folder local. Whatever the sandbox sends, nothing else is written.
// A download that is refused, cancelled or cut off changes nothing. Existing
// files keep their modes, and nothing is written into an existing .git.
func (f *Files) Download(ctx context.Context, remote, local string) error {
	return f.DownloadWith(ctx, remote, local, DownloadOptions{})
}

// DownloadWith is Download with options.
func (f *Files) DownloadWith(ctx context.Context, remote, local string, options DownloadOptions) error {
	if !options.Force {
		if err := archive.CheckOutsideGit(local); err != nil {
			return err
		}
	}
	folder, err := f.IsDir(ctx, remote)
	if err != nil {
		return err
	}
	if !folder {
		return f.downloadFile(ctx, remote, local, options)
	}
	// The merge would refuse one clone over another too, but only after the whole transfer.
	if refusal := archive.CheckOutsideGit(local + "/.git"); refusal != nil && !options.Force {
		if _, err := f.Stat(ctx, remote+"/.git"); err == nil {
			return refusal
		}
	}
	return f.downloadFolder(ctx, remote, local, options)
}

func (f *Files) downloadFolder(ctx context.Context, remote, local string, options DownloadOptions) error {
	stage, err := archive.NewStage(local)
	if err != nil {
		return err
	}
	defer stage.Close()
	body, err := f.open(ctx, "/files/archive", remote)
	if err != nil {
		return err
	}
	defer body.Close()
	if err := stage.Unpack(body); err != nil {
		return err
	}
	return stage.Merge(options.Force)
}

func (f *Files) downloadFile(ctx context.Context, remote, local string, options DownloadOptions) error {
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
	return archive.Save(local, body, mode, options.Force)
}
