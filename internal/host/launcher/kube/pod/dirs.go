package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/host/runner/journal"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// dirHandler serves one request about the directory dir.
type dirHandler func(reply io.Writer, body io.Reader, dir string) error

func (p *pod) addDirRoutes(mux *http.ServeMux) {
	handle := func(method, kind string, handler dirHandler) {
		pattern := method + " " + path.Join(RouteDirs, kind, "{name}")
		mux.Handle(pattern, rpc.StreamHandler(func(reply io.Writer, r *http.Request) error {
			dir := filepath.Join(p.Dir, kind, filepath.Base(r.PathValue("name")))
			return classifyFileError(handler(reply, r.Body, dir))
		}))
	}
	handle(http.MethodPut, launcher.Captures, receiveDir)
	handle(http.MethodPost, launcher.Captures, sendDir)
	handle(http.MethodDelete, launcher.Captures, removeDir)
	handle(http.MethodPut, launcher.Volumes, receiveDir)
	handle(http.MethodPost, launcher.Volumes, sendVolume)
	handle(http.MethodDelete, launcher.Volumes, removeDir)

	journalRoute := path.Join(RouteDirs, launcher.JournalDir.Kind, launcher.JournalDir.Name)
	mux.Handle(http.MethodDelete+" "+journalRoute, rpc.StreamHandler(p.removeJournal))
	mux.Handle(RouteVolumeStamp, rpc.JSONHandler(p.volumeStamp))
}

// receiveDir accepts any amount of data, because the server is trusted.
func receiveDir(_ io.Writer, body io.Reader, dir string) error {
	return dirstream.Receive(body, dir, math.MaxInt64)
}

func removeDir(_ io.Writer, _ io.Reader, dir string) error { return os.RemoveAll(dir) }

// sendDir sends the files of dir that differ from the server's copies, whose stamps are in body.
func sendDir(reply io.Writer, body io.Reader, dir string) error {
	stamps, err := readStamps(body)
	if err != nil {
		return err
	}
	return dirstream.Send(reply, dir, stamps)
}

// sendVolume is like sendDir, but pins the volume's present content, so that the server gets a consistent copy even
// while the guest keeps writing.
func sendVolume(reply io.Writer, body io.Reader, dir string) error {
	stamps, err := readStamps(body)
	if err != nil {
		return err
	}
	pin, err := volume.PinForReading(dir)
	if err != nil {
		return err
	}
	defer pin.Close()
	return dirstream.Send(reply, dir, stamps)
}

func readStamps(body io.Reader) (map[string]dirstream.Stamp, error) {
	var stamps map[string]dirstream.Stamp
	if err := json.NewDecoder(body).Decode(&stamps); err != nil {
		return nil, fmt.Errorf("read the list of the server's files: %w", err)
	}
	return stamps, nil
}

func (p *pod) removeJournal(io.Writer, *http.Request) error {
	return os.RemoveAll(filepath.Join(local.RunnerDir(p.Dir, p.id), journal.Dir))
}

func (p *pod) volumeStamp(_ context.Context, volumeID string) (dirstream.Stamp, error) {
	info, err := volume.StatJournal(filepath.Join(p.Dir, launcher.Volumes, filepath.Base(volumeID)))
	if err != nil {
		return dirstream.Stamp{}, classifyFileError(err)
	}
	return dirstream.StampOf(info), nil
}

// classifyFileError gives a code to the file system errors that the server must be able to recognize.
func classifyFileError(err error) error {
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errdefs.New(errdefs.NotFound, "%v", err)
	case errdefs.IsOutOfSpace(err):
		return errdefs.New(errdefs.StorageFull, "the node's disk has no room for the sandbox's state").
			WithHint("free some space on the node")
	default:
		return err
	}
}
