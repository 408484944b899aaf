package paddock

import (
	"context"
	"io"
	"io/fs"
	"os"

	"github.com/paddock-run/paddock/sdk/go/archive"
)

// Upload copies a local file to the path remote, or merges a local directory into the directory remote. New files get
// the local permissions, and existing files keep theirs. Symbolic links within a directory are copied as links.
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
	if info.IsDir() {
		return f.uploadDir(ctx, local, remote)
	}

	mode := Mode(info.Mode().Perm())
	// Any error from Stat is ignored, because the write reports the ones that matter.
	if _, err := f.Stat(ctx, remote); err == nil {
		mode = 0 // keep the existing file's permissions
	}
	return f.WriteFrom(ctx, remote, source, mode)
}

func (f *Files) uploadDir(ctx context.Context, local, remote string) (*Entry, error) {
	if err := archive.Check(local); err != nil {
		return nil, err
	}
	body, stop := pipedBody(func(w io.Writer) error { return archive.Pack(w, local) })
	defer stop()
	return fetch[Entry](ctx, f.client, putStream(f.path+"/files/archive", body).withQuery(f.query(remote)))
}

// IsDir reports whether a path is a directory or a symbolic link to a directory.
func (f *Files) IsDir(ctx context.Context, path string) (bool, error) {
	entry, err := f.Stat(ctx, path)
	if err != nil {
		return false, err
	}
	if entry.Type != TypeSymlink {
		return entry.Type == TypeDirectory, nil
	}

	// Stat does not follow a final link, so make the link an inner part of the path.
	_, err = f.Stat(ctx, path+"/.")
	if code := ErrorCode(err); code == "invalid_request" || code == "file_not_found" {
		return false, nil
	}
	return err == nil, err
}

// DownloadOptions change what a download may overwrite.
type DownloadOptions struct {
	// Force allows writing into the .git directory of an existing repository, which otherwise fails with
	// [archive.ErrGitData].
	Force bool
}

// Download copies a remote file to the path local, or merges a remote directory into the directory local.
//
// It is safe to use on an untrusted sandbox: nothing is written outside local or into an existing .git directory.
// Existing files keep their permissions. A download that is refused, cancelled or cut off changes nothing.
func (f *Files) Download(ctx context.Context, remote, local string) error {
	return f.DownloadWith(ctx, remote, local, DownloadOptions{})
}

// DownloadWith is like [Files.Download], but takes options.
func (f *Files) DownloadWith(ctx context.Context, remote, local string, options DownloadOptions) error {
	if !options.Force {
		if err := archive.CheckOutsideGit(local); err != nil {
			return err
		}
	}
	isDir, err := f.IsDir(ctx, remote)
	if err != nil {
		return err
	}
	if !isDir {
		return f.downloadFile(ctx, remote, local, options)
	}

	// Refuse to copy one clone over another. The merge would refuse too, but only after the whole transfer.
	if refusal := archive.CheckOutsideGit(local + "/.git"); refusal != nil && !options.Force {
		if _, err := f.Stat(ctx, remote+"/.git"); err == nil {
			return refusal
		}
	}
	return f.downloadDir(ctx, remote, local, options)
}

func (f *Files) downloadDir(ctx context.Context, remote, local string, options DownloadOptions) error {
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
