// Package overlay reads a sandbox's writable layer for snapshots, and restores a snapshot's files into a new guest. It
// runs in the guest agent, and both directions use the format of package layerstream.
//
// Under gVisor the kernel knows what has changed (deltas.go). In a microVM, a scan walks the upper directory of the
// root overlay (scans.go). The package then remembers what earlier scans saw (history.go), so that a scan sends only
// the name of a file that is unchanged since its base. To keep the guest frozen only briefly, a snapshot can also take
// two scans: a first pass while the guest runs, and a last pass while it is frozen. The last pass refers to the first
// for whatever has not changed in between (passes.go).
package overlay

import (
	"context"
	"errors"
	"io"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Layer is a sandbox's writable layer.
type Layer struct {
	reader

	// restoring is held throughout a restore.
	restoring sync.Mutex
}

// reader has what differs between gVisor and a microVM.
type reader interface {
	// Cut preserves the layer's present state.
	Cut(since Version) (*Cut, error)
	// ChangedSince reports whether the layer may differ from an earlier version.
	ChangedSince(since Version) bool
	// LastWrite returns when a file in the layer last changed.
	LastWrite(ctx context.Context) (time.Time, error)
	// serveCapture answers a read of guestapi.LayerPath. It reads the layer within capture, which knows the base.
	serveCapture(w http.ResponseWriter, r *http.Request, capture func(ReadFunc) error)
}

// Guest is what the layer needs of the rest of the guest agent.
type Guest struct {
	// InVM says that the kernel is Linux and not gVisor.
	InVM bool
	// HasMappedVolumeFiles reports whether a process may be writing to a volume through a memory mapping, which the host
	// cannot see until the guest is frozen and flushed.
	HasMappedVolumeFiles func() bool
	// WithProcessesFrozen calls run while the user's processes are frozen.
	WithProcessesFrozen func(run func() error) error
}

// Version identifies the layer as an earlier read found it. Everything has changed since the zero version.
type Version struct {
	// Number is that of an epoch or of a scan.
	Number uint32
	// Hash covers every path that a scan found, with its inode. It reveals removals and renames.
	Hash uint64
}

// Cut is the layer as it was at one instant, held as its changes since an earlier version.
type Cut struct {
	Version   Version
	Unchanged bool
	// Size is roughly how many bytes the stream has.
	Size int64
	// Stream writes the cut in the format of package layerstream. It can be called again, until Close.
	Stream func(w io.Writer) error
	// Close frees the space that the cut holds.
	Close func()
}

// ReadFunc reads the layer as its changes since a version, and returns the version that it has found.
type ReadFunc func(since Version) (now Version, unchanged bool, err error)

// CaptureFunc calls read with the version of the snapshot base, and remembers the result as the snapshot id.
type CaptureFunc func(id, base string, read ReadFunc) error

// New returns the layer whose upper directory is open as rootFD.
func New(rootFD int, guest Guest) *Layer {
	if guest.InVM {
		return &Layer{reader: &scanReader{rootFD: rootFD, guest: guest}}
	}
	return &Layer{reader: deltaReader{guest: guest}}
}

// AddRoutes registers the routes that read and restore the layer.
func (l *Layer) AddRoutes(mux *http.ServeMux, capture CaptureFunc) {
	mux.HandleFunc("GET "+guestapi.LayerPath, func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		l.serveCapture(w, r, func(read ReadFunc) error { return capture(query.Get("id"), query.Get("base"), read) })
	})
	mux.HandleFunc("PUT "+guestapi.LayerPath, l.serveRestore)
}

func (l *Layer) serveRestore(w http.ResponseWriter, r *http.Request) {
	l.restoring.Lock()
	defer l.restoring.Unlock()
	err := restore(layerstream.NewReader(r.Body))
	if errors.Is(err, unix.ENOSPC) {
		err = errdefs.New(errdefs.DiskFull, "the snapshot's files do not fit on the sandbox's disk").
			WithHint("give the sandbox a larger disk")
	}
	if err != nil {
		rpc.WriteError(w, err)
	}
}
