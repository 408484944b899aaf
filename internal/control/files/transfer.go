package files

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/paddock-run/paddock/internal/control/guestconn"
	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/audit"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// Download calls consume with the content of a path, which can be read only during that call. route is
// guestapi.FilePath for a file, or guestapi.ArchivePath for a directory as a tar archive.
func (s *Service) Download(
	ctx context.Context, target sandboxes.Target, route string, req *guestpb.Transfer,
	consume func(*guestapi.Download) error,
) error {
	if err := validatePath(req.GetTarget()); err != nil {
		return err
	}

	return s.Guests.Use(ctx, target, apikey.Read, func(ctx context.Context, guest *guestconn.Conn) error {
		transfer, err := s.beginTransfer(ctx, guest, audit.FileRead, route, req.GetTarget())
		if err != nil {
			return err
		}
		// This must be deferred: an HTTP handler aborts a broken download by panicking in consume.
		defer transfer.recordEnd(ctx)

		download, err := guest.Download(ctx, route, req)
		if err != nil {
			return err
		}
		download.ReadCloser = transfer.observe(download.ReadCloser)
		defer download.Close()
		if err := consume(download); err != nil {
			return err
		}
		transfer.outcome = audit.OK
		return nil
	})
}

// Upload writes a file if route is guestapi.FilePath, or unpacks a tar archive into a directory if route is
// guestapi.ArchivePath. length is the size of the body, or -1 if that is unknown.
func (s *Service) Upload(
	ctx context.Context, target sandboxes.Target, route string, req *guestpb.Transfer, body io.Reader, length int64,
) (*guestpb.Entry, error) {
	path := req.GetTarget()
	if err := validatePath(path); err != nil {
		return nil, err
	}
	if idempotency.AlreadyDone(ctx) {
		return s.stat(ctx, target, apikey.Exec, path)
	}

	var entry *guestpb.Entry
	err := s.Guests.Use(ctx, target, apikey.Exec, func(ctx context.Context, guest *guestconn.Conn) error {
		transfer, err := s.beginTransfer(ctx, guest, audit.FileWrite, route, path)
		if err != nil {
			return err
		}
		defer transfer.recordEnd(ctx)

		entry, err = guest.Upload(ctx, route, req, transfer.observe(io.NopCloser(body)), length)
		if err != nil {
			return err
		}
		transfer.outcome = audit.OK
		return nil
	})
	return entry, err
}

// transfer collects what the audit log records at the end of an upload or a download.
type transfer struct {
	service *Service
	guest   *guestconn.Conn
	path    string
	// direction is "in" for an upload, and "out" for a download.
	direction string
	started   time.Time
	// outcome is audit.Failed until the transfer has succeeded.
	outcome string
	body    observedBody
}

// beginTransfer records that a transfer is about to start. eventType is audit.FileRead or audit.FileWrite. After a
// success, the caller must call recordEnd.
func (s *Service) beginTransfer(
	ctx context.Context, guest *guestconn.Conn, eventType audit.Type, route string, path *guestpb.Target,
) (*transfer, error) {
	details := audit.Details{"folder": route == guestapi.ArchivePath}
	if err := s.recordIntent(ctx, guest, eventType, path, details); err != nil {
		return nil, err
	}

	direction := "out"
	if eventType == audit.FileWrite {
		direction = "in"
	}
	return &transfer{
		service:   s,
		guest:     guest,
		path:      string(path.GetPath()),
		direction: direction,
		body:      observedBody{keepHead: s.Log.StoresContent(ctx, guest.Sandbox.Team)},
		started:   time.Now(),
		outcome:   audit.Failed,
	}, nil
}

// observe returns the reader to use in place of the transfer's body.
func (t *transfer) observe(body io.ReadCloser) io.ReadCloser {
	t.body.ReadCloser = body
	return &t.body
}

// recordEnd records how the transfer went, even if ctx has been canceled.
func (t *transfer) recordEnd(ctx context.Context) {
	t.body.mu.Lock()
	defer t.body.mu.Unlock()
	event := t.guest.Event(ctx, audit.FileTransfer, t.path, audit.Details{
		"direction": t.direction,
		"bytes":     t.body.size,
		"duration":  audit.Seconds(time.Since(t.started)),
	})
	event.Outcome = t.outcome
	event.Content = audit.Content{}.Add("body", t.body.head)
	t.service.Log.RecordOrQueue(context.WithoutCancel(ctx), event)
}

// observedBody counts the bytes that are read from a body, and can keep the first of those bytes.
type observedBody struct {
	io.ReadCloser

	keepHead bool

	// mu is needed because an HTTP transport may go on reading a body after its request has failed.
	mu   sync.Mutex
	size int64
	// head has up to one byte more than the audit log stores, so that the log can tell that the content was cut short.
	head []byte
}

func (b *observedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)

	b.mu.Lock()
	defer b.mu.Unlock()
	b.size += int64(n)
	if b.keepHead {
		room := audit.MaxContent + 1 - len(b.head)
		b.head = append(b.head, p[:min(n, room)]...)
	}
	return n, err
}
