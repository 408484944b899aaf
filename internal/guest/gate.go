package guest

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// writeGate stops the agent's own file calls while the guest is frozen. The agent is outside the user's cgroup, so
// freezing that cgroup does not stop them. The zero value is an open gate.
type writeGate struct {
	mu     sync.Mutex
	inside int
	// opened is nil while the gate is open. emptied is nil unless someone waits for the calls inside to leave.
	opened, emptied chan struct{}
}

// close returns when no call is writing. The gate stays closed until open is called, even after an error.
func (g *writeGate) close(ctx context.Context) error {
	g.mu.Lock()
	if g.opened == nil {
		g.opened = make(chan struct{})
	}
	if g.inside > 0 && g.emptied == nil {
		g.emptied = make(chan struct{})
	}
	emptied := g.emptied
	g.mu.Unlock()
	if emptied == nil {
		return nil
	}
	select {
	case <-emptied:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (g *writeGate) open() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.opened != nil {
		close(g.opened)
		g.opened = nil
	}
}

func (g *writeGate) enter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	for g.opened != nil {
		opened := g.opened
		g.mu.Unlock()
		<-opened
		g.mu.Lock()
	}
	g.inside++
}

func (g *writeGate) leave() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.inside--
	if g.inside == 0 && g.emptied != nil {
		close(g.emptied)
		g.emptied = nil
	}
}

// guard passes the requests that may write files through the gate.
func (g *writeGate) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if mayWriteFiles(r) {
			g.enter()
			defer g.leave()
			gated := *r
			gated.Body = gatedBody{r.Body, g}
			r = &gated
		}
		next.ServeHTTP(w, r)
	})
}

// mayWriteFiles names the file calls that only read, so that a new call is stopped by default.
func mayWriteFiles(r *http.Request) bool {
	switch r.URL.Path {
	case guestapi.FilePath, guestapi.ArchivePath:
		return r.Method != http.MethodGet
	case guestpb.FileServiceStatProcedure, guestpb.FileServiceReadDirProcedure, guestpb.FileServiceWatchProcedure,
		guestpb.FileServiceChangesProcedure, guestpb.FileServiceDrainProcedure, guestpb.FileServiceUnwatchProcedure:
		return false
	}
	return strings.HasPrefix(r.URL.Path, "/"+guestpb.FileServiceName+"/")
}

// gatedBody leaves the gate while it waits for the client, so that a long or stalled upload does not delay a freeze.
type gatedBody struct {
	io.ReadCloser

	gate *writeGate
}

func (b gatedBody) Read(p []byte) (int, error) {
	b.gate.leave()
	defer b.gate.enter()
	return b.ReadCloser.Read(p)
}
