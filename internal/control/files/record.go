package files

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// announce records what is about to be done to a path.
func (s *Service) announce(ctx context.Context, guest *guestconn.Conn, kind audit.Type, path *guestpb.Target, details audit.Details) error {
	if path.GetUser() != "" {
		details["user"] = path.GetUser()
	}
	if path.GetPrivileged() {
		details["privileged"] = true
	}
	return s.Log.Record(ctx, guest.Event(ctx, kind, string(path.GetPath()), details))
}

// transfer records a body before it moves, and again after. move passes the body through tap.
func (s *Service) transfer(ctx context.Context, guest *guestconn.Conn, kind audit.Type, route string, path *guestpb.Target, move func(*tap) error) error {
	if err := s.announce(ctx, guest, kind, path, audit.Details{"folder": route == guestapi.ArchivePath}); err != nil {
		return err
	}
	t := &tap{keep: s.Log.StoresContent(ctx, guest.Sandbox.Team)}
	began := time.Now()
	outcome := audit.Failed
	// Deferred, because a download that breaks off leaves by a panic.
	defer func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		e := guest.Event(ctx, audit.FileTransfer, string(path.GetPath()), audit.Details{
			"direction": map[audit.Type]string{audit.FileRead: "out", audit.FileWrite: "in"}[kind], "bytes": t.size, "duration": audit.Seconds(time.Since(began)),
		})
		e.Outcome, e.Content = outcome, audit.Content{}.Add("body", t.start)
		s.Log.RecordOrQueue(context.WithoutCancel(ctx), e)
	}()
	err := move(t)
	if err == nil {
		outcome = audit.OK
	}
	return err
}

// tap counts a body, and may keep its start.
type tap struct {
	io.ReadCloser
	keep bool

	// A transport may still be reading when its request has failed.
	mu    sync.Mutex
	size  int64
	start []byte
}

func (t *tap) Read(p []byte) (int, error) {
	n, err := t.ReadCloser.Read(p)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.size += int64(n)
	if t.keep {
		t.start = append(t.start, p[:min(n, audit.MaxContent+1-len(t.start))]...)
	}
	return n, err
}
