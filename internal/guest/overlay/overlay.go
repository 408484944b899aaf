// Package overlay reads a sandbox's writable layer for a snapshot, and restores a snapshot's files into a new guest. It
// runs in the guest agent, and both directions use the format of package layerstream.
//
// A scan walks the upper directory of the root overlay. The package remembers what earlier scans saw (history.go), so
// that a scan sends only the name of a file that is unchanged since its base. To keep the guest frozen only briefly, a
// snapshot can also take two scans: a first pass while the guest runs, and a last pass while it is frozen. The last
// pass refers to the first for whatever has not changed in between (passes.go and subtrees.go).
package overlay

import (
	"errors"
	"net/http"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Layer is a sandbox's writable layer.
type Layer struct {
	// rootFD is the overlay's upper directory.
	rootFD               int
	hasMappedVolumeFiles func() bool

	// mu is held throughout a scan or a restore.
	mu      sync.Mutex
	history history
	// firstPass is the record of the latest scan if that was a first pass, and otherwise nil.
	firstPass *passRecord
}

// New returns the layer whose upper directory is open as rootFD. inVM says that the kernel is Linux and not gVisor.
// hasMappedVolumeFiles reports whether a process may be writing to a volume through a memory mapping, which the host
// cannot see until the guest is frozen and flushed.
func New(rootFD int, inVM bool, hasMappedVolumeFiles func() bool) *Layer {
	return &Layer{rootFD: rootFD, hasMappedVolumeFiles: hasMappedVolumeFiles, history: history{inVM: inVM}}
}

// AddRoutes registers the routes that read and restore the layer.
func (l *Layer) AddRoutes(mux *http.ServeMux) {
	mux.HandleFunc("GET "+guestapi.LayerPath, l.serveScan)
	mux.HandleFunc("PUT "+guestapi.LayerPath, l.serveRestore)
}

func (l *Layer) serveScan(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.Header().Set("Trailer", guestapi.UnchangedTrailer)
	query := r.URL.Query()
	pass := guestapi.Pass(query.Get("pass"))

	out := layerstream.NewWriter(w)
	unchanged, err := l.scan(r.Context(), out, query.Get("id"), query.Get("base"), pass)
	_ = out.Close(err) // The host notices a truncated stream.

	if unchanged && pass == guestapi.FirstPass && !l.hasMappedVolumeFiles() {
		w.Header().Set(guestapi.UnchangedTrailer, "true")
	}
}

func (l *Layer) serveRestore(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	err := restore(layerstream.NewReader(r.Body))
	if errors.Is(err, unix.ENOSPC) {
		err = errdefs.New(errdefs.DiskFull, "the snapshot's files do not fit on the sandbox's disk").
			WithHint("give the sandbox a larger disk")
	}
	if err != nil {
		rpc.WriteError(w, err)
	}
}
