package files

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// bufferSize is large because system calls are slow in a sandbox.
const bufferSize = 1 << 20

// discardTimeout is how long the rest of a rejected upload is read and discarded.
const discardTimeout = 10 * time.Second

// AddRoutes registers the routes for uploads and downloads.
func (s *Service) AddRoutes(mux *http.ServeMux) {
	mux.Handle("GET "+guestapi.FilePath, s.transferHandler(downloadFile))
	mux.Handle("GET "+guestapi.ArchivePath, s.transferHandler(downloadDirectory))
	mux.Handle("PUT "+guestapi.FilePath, s.transferHandler(uploadFile))
	mux.Handle("PUT "+guestapi.ArchivePath, s.transferHandler(uploadDirectory))
}

// transferFunc carries out an upload or a download. It may return an error only if it has not started its response.
type transferFunc func(w http.ResponseWriter, r *http.Request, t target, req *guestpb.Transfer) error

func (s *Service) transferHandler(transfer transferFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := s.serveTransfer(w, r, transfer); err != nil {
			rejectTransfer(w, r, err)
		}
	}
}

func (s *Service) serveTransfer(w http.ResponseWriter, r *http.Request, transfer transferFunc) error {
	req, err := guestapi.ParseTransfer(r)
	if err != nil {
		return err
	}
	t, err := s.resolve(req.GetTarget())
	if err != nil {
		return err
	}
	if r.Method == http.MethodPut && !req.GetInternal() {
		endStep := s.beginStep("write", req.GetTarget())
		defer endStep() // The reply is short, and so is not sent before the handler has returned.
	}
	return transfer(w, r, t, req)
}

// rejectTransfer sends an error at once, and then keeps reading the request. Closing the connection while a body is
// still arriving would reset it, and the client could lose the error.
func rejectTransfer(w http.ResponseWriter, r *http.Request, err error) {
	controller := http.NewResponseController(w)
	_ = controller.EnableFullDuplex()
	w.Header().Set("Connection", "close")
	rpc.WriteError(w, err)
	_ = controller.Flush()

	_ = controller.SetReadDeadline(time.Now().Add(discardTimeout))
	_, _ = io.Copy(io.Discard, r.Body)
}

// copyBuffered copies length bytes, or an unknown number if length is negative. It writes only full buffers, because
// gVisor is slow to write part of a page to a disk.
func copyBuffered(w io.Writer, r io.Reader, length int64) error {
	size := int64(bufferSize)
	if length >= 0 {
		size = min(length+1, bufferSize) // The extra byte leaves room for the read that finds the end.
	}
	// The wrapper hides any ReadFrom method of w, with which bufio would bypass its buffer.
	buffered := bufio.NewWriterSize(struct{ io.Writer }{w}, int(size))
	if _, err := buffered.ReadFrom(r); err != nil {
		return fmt.Errorf("copy the content: %w", err)
	}
	if err := buffered.Flush(); err != nil {
		return fmt.Errorf("copy the content: %w", err)
	}
	return nil
}
