package main

import (
	"context"
	"embed"
	"errors"
	"io/fs"
	"net"
	"net/http"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// simulated is a launcher that stands in for a cluster's pods, so that the server can be measured alone. Its runners
// answer immediately over loopback and run nothing.
type simulated struct {
	// Remote is nil. It supplies the methods that creating and deleting a sandbox never call.
	launcher.Remote
	runnerpb.UnimplementedRunnerServiceHandler

	listener net.Listener
	runners  sync.Map
}

func simulate() (*simulated, error) {
	listener, err := net.Listen("tcp4", "127.0.0.1:0") //nolint:noctx // it does not block
	if err != nil {
		return nil, err
	}
	s := &simulated{listener: listener}
	_, handler := runnerpb.NewRunnerServiceHandler(s, rpc.HandlerOptions())
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute}
	go server.Serve(listener) //nolint:errcheck // Serve returns when the listener is closed
	return s, nil
}

func (*simulated) MaxResources() sandbox.Resources {
	return sandbox.Resources{CPUs: 8, Memory: 32 << 30, Disk: sandbox.MaxDisk, Processes: sandbox.MaxProcesses}
}
func (*simulated) Enforcement() sandbox.Enforcement               { return sandbox.Enforcement{} }
func (*simulated) Admit(context.Context, sandbox.Resources) error { return nil }
func (*simulated) PrepareBackend(context.Context, sandbox.Isolation) (launcher.Backend, error) {
	return launcher.Backend{}, nil
}
func (*simulated) ExtendDeadline(context.Context, string, func() bool) error { return nil }
func (*simulated) FenceTimeout() time.Duration                               { return time.Minute }
func (*simulated) Evicting(string) bool                                      { return false }
func (*simulated) Placements() []launcher.Placement                          { return nil }

func (s *simulated) Launch(_ context.Context, spec launcher.Spec) error {
	s.runners.Store(spec.ID, nil)
	return nil
}

func (s *simulated) Inspect(_ context.Context, id string) (launcher.Status, error) {
	_, alive := s.runners.Load(id)
	return launcher.Status{Alive: alive, Gone: !alive}, nil
}

func (s *simulated) Dial(ctx context.Context, id string) (net.Conn, error) {
	if _, alive := s.runners.Load(id); !alive {
		return nil, errors.New("it has been removed")
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", s.listener.Addr().String())
}

func (*simulated) Stop(context.Context, string) (fs.FS, error) { return embed.FS{}, nil }

func (s *simulated) Remove(_ context.Context, id string) error {
	s.runners.Delete(id)
	return nil
}

func (*simulated) Start(context.Context, *runnerpb.StartRequest) (*runnerpb.StartResponse, error) {
	return &runnerpb.StartResponse{}, nil
}

func (*simulated) Claim(context.Context, *runnerpb.ClaimRequest) (*runnerpb.ClaimResponse, error) {
	return &runnerpb.ClaimResponse{}, nil
}

func (*simulated) Activity(context.Context, *runnerpb.ActivityRequest) (*runnerpb.ActivityResponse, error) {
	return &runnerpb.ActivityResponse{}, nil
}

func (*simulated) Events(ctx context.Context, req *runnerpb.EventsRequest) (*runnerpb.EventsResponse, error) {
	if req.GetWait() {
		<-ctx.Done()
	}
	return &runnerpb.EventsResponse{}, ctx.Err()
}

func (*simulated) Wait(ctx context.Context, _ *emptypb.Empty) (*runnerpb.WaitResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}
