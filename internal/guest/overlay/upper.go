// Package overlay reads the guest's writable layer for a snapshot, and writes a snapshot's files into a new guest.
package overlay

import (
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Layer is the upper folder of the overlay.
type Layer struct {
	root int
	// volumeIsMapped reports whether a process may be writing to a volume without the host's knowledge.
	volumeIsMapped func() bool

	mu      sync.Mutex
	history history
	// first is the latest scan, if that was a first pass.
	first *firstPass
}

// New takes the descriptor of that folder. linux says that the kernel is Linux, and not gVisor.
func New(root int, linux bool, volumeIsMapped func() bool) *Layer {
	return &Layer{root: root, volumeIsMapped: volumeIsMapped, history: history{linux: linux}}
}

func (l *Layer) serveScan(w http.ResponseWriter, r *http.Request) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w.Header().Set("Trailer", guestapi.UnchangedTrailer)
	query := r.URL.Query()
	pass := guestapi.Pass(query.Get("pass"))
	out := layerstream.NewWriter(w)
	unchanged, err := l.scan(r.Context(), out, query.Get("id"), query.Get("base"), pass)
	_ = out.Close(err) // the host notices a stream that is cut short
	if unchanged && pass == guestapi.FirstPass && !l.volumeIsMapped() {
		w.Header().Set(guestapi.UnchangedTrailer, "true")
	}
}

// Mount adds the routes.
func (l *Layer) Mount(mux *http.ServeMux) {
	mux.HandleFunc("GET "+guestapi.LayerPath, l.serveScan)
	mux.HandleFunc("PUT "+guestapi.LayerPath, func(w http.ResponseWriter, r *http.Request) {
		l.mu.Lock()
		defer l.mu.Unlock()
		err := apply(layerstream.NewReader(r.Body))
		if errors.Is(err, unix.ENOSPC) {
			err = errdefs.New(errdefs.DiskFull, "the snapshot's files do not fit on the sandbox's disk").WithHint("give it a larger one")
		}
		if err != nil {
			rpc.WriteError(w, err)
		}
	})
}

// within is a path to a name in an open folder. It is short however deep that lies.
func within(dir int, name string) string { return "/proc/self/fd/" + strconv.Itoa(dir) + "/" + name }

func openDir(dir int, name string) (int, error) {
	return unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
}

func join(dir, name string) string { return strings.TrimPrefix(dir+"/"+name, "/") }

// gone is what a name gives when it has been removed or replaced since it was listed.
func gone(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

func list(dir int, buffer []byte) (names []string, err error) {
	for {
		n, err := unix.ReadDirent(dir, buffer)
		if n <= 0 {
			slices.Sort(names)
			return slices.Compact(names), err
		}
		_, _, names = unix.ParseDirent(buffer[:n], -1, names)
	}
}

func isWhiteout(stat *unix.Stat_t) bool {
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}
