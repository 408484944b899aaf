package paddock

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"time"
)

// The types of Entry.
const (
	TypeFile      = "file"
	TypeDirectory = "directory"
	TypeSymlink   = "symlink"
	TypeOther     = "other"
)

// Entry describes a file, folder or link.
type Entry struct {
	Name       string    `json:"name"`
	Path       string    `json:"path"`
	RawPath    []byte    `json:"path_base64,omitempty" doc:"The exact path, present only if it is not UTF-8"`
	Type       string    `json:"type" enum:"file,directory,symlink,other"`
	Size       int64     `json:"size"`
	Mode       Mode      `json:"mode" doc:"The permission bits in octal, such as 0644"`
	Owner      string    `json:"owner"`
	Group      string    `json:"group"`
	ModifiedAt time.Time `json:"modified_at"`
	LinkTarget string    `json:"link_target,omitempty"`
}

// ExactPath is the path to use in further calls, even where it is not UTF-8.
func (e *Entry) ExactPath() string {
	if e.RawPath != nil {
		return string(e.RawPath)
	}
	return e.Path
}

// Files works on a sandbox's files as its default user. Relative paths, and ~,
// start from that user's home.
type Files struct {
	client *Client
	path   string
	user   string
}

// As returns the same files, worked on as another user.
func (f *Files) As(user string) *Files { return &Files{client: f.client, path: f.path, user: user} }

func (f *Files) query(path string, more ...string) url.Values {
	return params(append(more, "path", path, "user", f.user)...)
}

func (f *Files) entry(ctx context.Context, method, route string, query url.Values) (*Entry, error) {
	return fetch[Entry](ctx, f.client, request{method: method, path: f.path + route, query: query})
}

func (m Mode) param() string {
	if m == 0 {
		return ""
	}
	return m.String()
}

// Open streams a file. A read that cannot finish fails; it never ends early.
func (f *Files) Open(ctx context.Context, path string) (io.ReadCloser, error) {
	return f.open(ctx, "/files", path)
}

func (f *Files) open(ctx context.Context, route, path string) (io.ReadCloser, error) {
	return f.client.open(ctx, request{method: http.MethodGet, path: f.path + route, query: f.query(path)})
}

// Read returns a whole file.
func (f *Files) Read(ctx context.Context, path string) ([]byte, error) {
	body, err := f.Open(ctx, path)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	return io.ReadAll(body)
}

// Write replaces a file at once, and makes its parents.
func (f *Files) Write(ctx context.Context, path string, data []byte) (*Entry, error) {
	return f.WriteFrom(ctx, path, bytes.NewReader(data), 0)
}

// WriteFrom is Write from a stream. A mode of 0 keeps that of the old file, or
// is 0644. The call can be retried only if r is an io.ReaderAt and an io.Seeker.
func (f *Files) WriteFrom(ctx context.Context, path string, r io.Reader, mode Mode) (*Entry, error) {
	return fetch[Entry](ctx, f.client, request{
		method: http.MethodPut, path: f.path + "/files", query: f.query(path, "mode", mode.param()), body: replayable(r),
	})
}

func replayable(r io.Reader) func() (io.Reader, int64, error) {
	if file, ok := r.(interface {
		io.ReaderAt
		io.Seeker
	}); ok {
		// A pipe fails to seek, and a file of /proc has content but no end.
		start, _ := file.Seek(0, io.SeekCurrent)
		if end, err := file.Seek(0, io.SeekEnd); err == nil && end > start {
			return func() (io.Reader, int64, error) { return io.NewSectionReader(file, start, end-start), end - start, nil }
		}
	}
	used := false
	return func() (io.Reader, int64, error) {
		if used {
			return nil, 0, errNoRetry
		}
		used = true
		return r, -1, nil
	}
}

// Stat describes a path. It does not follow a final link.
func (f *Files) Stat(ctx context.Context, path string) (*Entry, error) {
	return f.entry(ctx, http.MethodGet, "/files/stat", f.query(path))
}

// List returns what a folder holds, down to depth levels.
func (f *Files) List(ctx context.Context, path string, depth int) ([]Entry, error) {
	query := f.query(path, "depth", strconv.Itoa(max(depth, 1)), "limit", "1000")
	return list[Entry](ctx, f.client, f.path+"/files/list", query)
}

// Mkdir makes a folder and its parents. A mode of 0 is 0755.
func (f *Files) Mkdir(ctx context.Context, path string, mode Mode) (*Entry, error) {
	return f.entry(ctx, http.MethodPost, "/files/mkdir", f.query(path, "mode", mode.param()))
}

// Chmod sets permissions.
func (f *Files) Chmod(ctx context.Context, path string, mode Mode) (*Entry, error) {
	return f.entry(ctx, http.MethodPost, "/files/chmod", f.query(path, "mode", mode.String()))
}

// Move renames a file or folder. It replaces what is at to only if overwrite is set.
func (f *Files) Move(ctx context.Context, from, to string, overwrite bool) (*Entry, error) {
	return f.entry(ctx, http.MethodPost, "/files/move", f.query(from, "to", to, "overwrite", strconv.FormatBool(overwrite)))
}

// Remove deletes a file, a link or an empty folder.
func (f *Files) Remove(ctx context.Context, path string) error {
	return f.client.call(ctx, request{method: http.MethodDelete, path: f.path + "/files", query: f.query(path)}, nil)
}

// RemoveAll deletes a path and all below it.
func (f *Files) RemoveAll(ctx context.Context, path string) error {
	return f.client.call(ctx, request{method: http.MethodDelete, path: f.path + "/files", query: f.query(path, "recursive", "true")}, nil)
}

// WatchInfo describes a watch.
type WatchInfo struct {
	ID        string `json:"id"`
	Path      string `json:"path"`
	Recursive bool   `json:"recursive"`
}

// FileChange is one event of a watch.
type FileChange struct {
	Sequence int64  `json:"sequence"`
	Type     string `json:"type" enum:"create,write,remove,rename,chmod,overflow" doc:"A rename gives the old name, and a create the new. After an overflow, list the folder again."`
	Path     string `json:"path"`
	RawPath  []byte `json:"path_base64,omitempty" doc:"The exact path, present only if it is not UTF-8"`
}

// Watch is a log of the changes under a path.
type Watch struct {
	WatchInfo

	client *Client
	path   string
}

// Watch starts recording changes. None that is made after it returns is missed.
func (f *Files) Watch(ctx context.Context, path string, recursive bool) (*Watch, error) {
	info, err := fetch[WatchInfo](ctx, f.client, request{
		method: http.MethodPost, path: f.path + "/watches", query: f.query(path, "recursive", strconv.FormatBool(recursive)),
	})
	if err != nil {
		return nil, err
	}
	return &Watch{WatchInfo: *info, client: f.client, path: f.path + "/watches" + segment(info.ID)}, nil
}

// Follow calls fn with each change whose sequence is past after, until fn fails or the watch is closed.
func (w *Watch) Follow(ctx context.Context, after int64, fn func(FileChange) error) error {
	return w.client.follow(ctx, w.path+"/events", params("after", strconv.FormatInt(after, 10)), func(name string, data []byte) (bool, error) {
		if name != "change" {
			return name == "end", nil
		}
		var change FileChange
		if err := json.Unmarshal(data, &change); err != nil {
			return false, err
		}
		return false, fn(change)
	})
}

// Close ends the watch.
func (w *Watch) Close(ctx context.Context) error {
	return w.client.call(ctx, request{method: http.MethodDelete, path: w.path}, nil)
}
