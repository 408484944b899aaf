package lifecycle

import (
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/runner"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// content is all that a fake guest has: one file, and what its processes remember.
type content struct{ file, memory string }

// fakeRunner speaks the runner's real protocol, and writes real captures, for a guest that is two strings.
type fakeRunner struct {
	runnerpb.RunnerServiceHandler

	host   *fakeHost
	server *http.Server
	conns  *pipeListener
	died   chan struct{}

	mu      sync.Mutex
	guest   content
	frozen  bool
	owner   *runnerpb.Owner
	volumes []*volume.Copy
}

func newFakeRunner(host *fakeHost) *fakeRunner {
	r := &fakeRunner{host: host, conns: newPipeListener(), died: make(chan struct{})}
	_, service := runnerpb.NewRunnerServiceHandler(r, rpc.HandlerOptions())
	r.server = &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		switch req.Method {
		case http.MethodConnect:
			r.tunnel(w)
		case http.MethodPut:
			r.writeLayer(w, req)
		default:
			service.ServeHTTP(w, req)
		}
	})}
	go r.server.Serve(r.conns)
	return r
}

func (r *fakeRunner) kill() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.alive() {
		return
	}
	close(r.died)
	_ = r.conns.Close()
	_ = r.server.Close()
	for _, open := range r.volumes {
		open.Close()
	}
}

func (r *fakeRunner) alive() bool {
	select {
	case <-r.died:
		return false
	default:
		return true
	}
}

// step makes a call a point at which a fault can be injected, and runs it with the runner's lock.
func (r *fakeRunner) step(name string, action func() error) error {
	silence := errdefs.New(errdefs.Unavailable, "the sandbox's runner did not answer")
	return r.host.injector().step(name, errBroken, silence, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if !r.alive() {
			return silence
		}
		return action()
	})
}

// tunnel serves the guest agent's calls, of which the lifecycle makes only one, on the same server.
func (r *fakeRunner) tunnel(w http.ResponseWriter) {
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	if _, err := io.WriteString(conn, "HTTP/1.1 200 OK\r\n\r\n"); err != nil || !r.conns.offer(conn) {
		_ = conn.Close()
	}
}

func (r *fakeRunner) writeLayer(w http.ResponseWriter, req *http.Request) {
	file, err := readFile(req.Body)
	if err == nil {
		err = r.step("write files", func() error {
			r.guest.file = file
			return nil
		})
	}
	if err != nil {
		rpc.WriteError(w, err)
	}
}

// readFile returns the content of the one file in a layer's stream.
func readFile(stream io.Reader) (string, error) {
	file := ""
	for frames := layerstream.NewReader(stream); ; {
		frame, err := frames.Next()
		if errors.Is(err, io.EOF) {
			return file, nil
		}
		if err != nil {
			return "", err
		}
		if frame.Kind == layerstream.Data {
			file += string(frame.Data)
		}
	}
}

func (r *fakeRunner) Prepare(context.Context, *runnerpb.PrepareRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (r *fakeRunner) Start(ctx context.Context, req *runnerpb.StartRequest) (*runnerpb.StartResponse, error) {
	return &runnerpb.StartResponse{}, r.step("start", func() error {
		// Opening a volume for writing fails while another runner has it.
		now, cancel := context.WithTimeout(ctx, 0)
		defer cancel()
		for _, v := range req.GetVolumes() {
			dir := filepath.Join(r.host.volumeDir(), v.GetId())
			open, err := volume.Open(now, volume.Options{Dir: dir, Key: v.GetKey(), Size: v.GetSize()})
			if err != nil {
				return err
			}
			r.volumes = append(r.volumes, open)
		}
		if req.GetRestore() == nil {
			return nil
		}
		var err error
		r.guest, err = readCheckpoint(filepath.Join(r.host.CaptureDir(), req.GetRestore().GetCapture(), runner.CheckpointDir))
		r.frozen = true
		return err
	})
}

func readCheckpoint(dir string) (content, error) {
	file, fileErr := os.ReadFile(filepath.Join(dir, "disk"))
	memory, memoryErr := os.ReadFile(filepath.Join(dir, "memory"))
	return content{file: string(file), memory: string(memory)}, errors.Join(fileErr, memoryErr)
}

func (r *fakeRunner) Claim(_ context.Context, req *runnerpb.ClaimRequest) (*runnerpb.ClaimResponse, error) {
	if hook := r.host.beforeClaim.Load(); hook != nil {
		(*hook)(req.GetOwner().GetSandbox())
	}
	return &runnerpb.ClaimResponse{}, r.step("claim", func() error {
		if r.owner != nil && !proto.Equal(r.owner, req.GetOwner()) {
			return errdefs.New(errdefs.Conflict, "the runner is another sandbox's")
		}
		r.owner = req.GetOwner()
		r.frozen = false
		return nil
	})
}

func (r *fakeRunner) Capture(_ context.Context, req *runnerpb.CaptureRequest) (*runnerpb.CaptureResponse, error) {
	return &runnerpb.CaptureResponse{Runtime: "fake"}, r.step("capture", func() error {
		r.frozen = req.GetHold()
		for _, place := range req.GetBranch() {
			branch := filepath.Join(r.host.volumeDir(), runner.BranchName(req.GetId(), int(place)))
			if err := r.volumes[place].Branch(branch); err != nil {
				return err
			}
		}
		dir := filepath.Join(r.host.CaptureDir(), req.GetId())
		if err := writeLayer(filepath.Join(dir, runner.LayerFile), r.guest.file); err != nil || !req.GetMemory() {
			return err
		}
		dir = filepath.Join(dir, runner.CheckpointDir)
		return errors.Join(
			os.MkdirAll(dir, 0o700),
			os.WriteFile(filepath.Join(dir, "disk"), []byte(r.guest.file), 0o600),
			os.WriteFile(filepath.Join(dir, "memory"), []byte(r.guest.memory), 0o600),
		)
	})
}

func writeLayer(name, file string) error {
	f, err := os.Create(name)
	if err != nil {
		return err
	}
	defer f.Close()
	out := layerstream.NewWriter(f)
	return errors.Join(
		out.Entry(layerstream.Entry, &snapshotpb.Entry{Mode: syscall.S_IFDIR | 0o755, Inode: 1}),
		out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: []byte("file"), Mode: syscall.S_IFREG | 0o644, Inode: 2}),
		out.Content(0, []byte(file)),
		out.Close(nil),
	)
}

func (r *fakeRunner) Thaw(context.Context, *runnerpb.ThawRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, r.step("thaw", func() error {
		r.frozen = false
		return nil
	})
}

// UnpinVolumes has nothing to release, since a fake guest never writes to its volumes.
func (r *fakeRunner) UnpinVolumes(context.Context, *runnerpb.UnpinVolumesRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (r *fakeRunner) Reconfigure(context.Context, *runnerpb.ReconfigureRequest) (*emptypb.Empty, error) {
	return &emptypb.Empty{}, nil
}

func (r *fakeRunner) Activity(context.Context, *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	return &runnerpb.ActivityResponse{}, nil
}

func (r *fakeRunner) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	if req.GetWait() {
		<-ctx.Done()
	}
	return &runnerpb.EventsResponse{}, ctx.Err()
}

// Wait ends with the connection, as it does when a real runner is killed.
func (r *fakeRunner) Wait(ctx context.Context, _ *emptypb.Empty) (*runnerpb.WaitResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

// pipeListener accepts in-memory connections, on which a fake clock can wait.
type pipeListener struct {
	conns  chan net.Conn
	closed chan struct{}
	once   sync.Once
}

func newPipeListener() *pipeListener {
	return &pipeListener{conns: make(chan net.Conn), closed: make(chan struct{})}
}

func (l *pipeListener) offer(conn net.Conn) bool {
	_ = conn.SetDeadline(time.Time{})
	select {
	case l.conns <- conn:
		return true
	case <-l.closed:
		return false
	}
}

func (l *pipeListener) Accept() (net.Conn, error) {
	select {
	case conn := <-l.conns:
		return conn, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *pipeListener) Close() error {
	l.once.Do(func() { close(l.closed) })
	return nil
}

func (l *pipeListener) Addr() net.Addr { return &net.UnixAddr{Name: "runner"} }
