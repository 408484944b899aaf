package files

import (
	"bufio"
	"io"
	"io/fs"
	"net/http"
	"os"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// bufferSize is large because system calls are slow in a sandbox.
const bufferSize = 1 << 20

// Mount adds the routes that carry bodies.
func (s *Service) Mount(mux *http.ServeMux) {
	mux.Handle("GET "+guestapi.FilePath, s.route(readFile))
	mux.Handle("GET "+guestapi.ArchivePath, s.route(readFolder))
	mux.Handle("PUT "+guestapi.FilePath, s.route(upload(writeFile)))
	mux.Handle("PUT "+guestapi.ArchivePath, s.route(upload(writeFolder)))
}

type handler func(w http.ResponseWriter, r *http.Request, t target, req *guestpb.Transfer) error

func (s *Service) route(handle handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req, err := guestapi.ParseTransfer(r)
		var t target
		if err == nil {
			t, err = s.resolve(req.GetTarget())
		}
		if err == nil {
			err = handle(w, r, t, req)
		}
		if err != nil {
			refuse(w, r, err)
		}
	}
}

// refuse answers at once and then reads on, since closing on a body that is
// still arriving would reset the connection and lose the answer.
func refuse(w http.ResponseWriter, r *http.Request, err error) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	rpc.WriteError(w, err)
	_ = control.Flush()
	_ = control.SetReadDeadline(time.Now().Add(10 * time.Second))
	_, _ = io.Copy(io.Discard, r.Body)
}

// abortOn breaks the connection, so that a body that has begun cannot pass for a whole one.
func abortOn(err error) {
	if err != nil {
		panic(http.ErrAbortHandler)
	}
}

// copyBody writes only whole buffers, because gVisor is slow to write part of a page to a disk.
func copyBody(w io.Writer, r io.Reader, length int64) error {
	if length < 0 {
		length = bufferSize
	}
	buffered := bufio.NewWriterSize(struct{ io.Writer }{w}, int(min(length+1, bufferSize)))
	if _, err := buffered.ReadFrom(r); err != nil {
		return err
	}
	return buffered.Flush()
}

func checkRegular(t target, info fs.FileInfo) error {
	switch {
	case info.IsDir():
		return unix.EISDIR
	case !info.Mode().IsRegular():
		return errdefs.New(errdefs.Invalid, "%q is a device, pipe or socket", t.path).WithHint("use a command on it")
	}
	return nil
}

func readFile(w http.ResponseWriter, _ *http.Request, t target, req *guestpb.Transfer) error {
	var f *os.File
	var info fs.FileInfo
	err := t.do(func() (err error) {
		if f, err = os.OpenFile(t.path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0); err != nil {
			return err
		}
		if info, err = f.Stat(); err != nil {
			return err
		}
		if err := checkRegular(t, info); err != nil {
			return err
		}
		_, err = f.Seek(req.GetOffset(), io.SeekStart)
		return err
	})
	defer f.Close()
	if err != nil {
		return err
	}
	length := int64(-1)
	body := io.Reader(f)
	if req.GetLength() > 0 {
		body = io.LimitReader(body, req.GetLength())
	}
	// Files of /proc and /sys have content, but no size and no blocks.
	var stat unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &stat) == nil && stat.Blocks > 0 {
		length = max(info.Size()-req.GetOffset(), 0)
		if req.GetLength() > 0 {
			length = min(length, req.GetLength())
		}
		body = io.LimitReader(f, length)
		w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
		w.Header().Set(guestapi.SizeHeader, strconv.FormatInt(info.Size(), 10))
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	abortOn(copyBody(w, body, length))
	return nil
}

func readFolder(w http.ResponseWriter, _ *http.Request, t target, _ *guestpb.Transfer) error {
	return t.do(func() error {
		if err := unix.Stat(t.path+"/.", &unix.Stat_t{}); err != nil {
			return err
		}
		if err := archive.Check(t.path); err != nil {
			return err
		}
		buffered := bufio.NewWriterSize(w, bufferSize/4)
		abortOn(archive.Pack(buffered, t.path))
		abortOn(buffered.Flush())
		return nil
	})
}

func upload(write func(*http.Request, target, *guestpb.Transfer) error) handler {
	return func(w http.ResponseWriter, r *http.Request, t target, req *guestpb.Transfer) error {
		if err := write(r, t, req); err != nil {
			return err
		}
		entry, err := describe(t.path, &users.Names{}, t.detailed)
		if err != nil {
			return t.explain(err)
		}
		body, err := proto.Marshal(entry)
		if err == nil {
			_, err = w.Write(body)
		}
		return err
	}
}

func writeFolder(r *http.Request, t target, _ *guestpb.Transfer) error {
	return t.do(func() error {
		if err := os.MkdirAll(t.path, 0o755); err != nil {
			return err
		}
		return archive.Unpack(r.Body, t.path)
	})
}
