package e2b

import (
	"cmp"
	"io"
	"math"
	"net/http"
	"path"
	"strconv"
	"time"

	"github.com/paddock-run/paddock/internal/control/auth/scopedtoken"
	"github.com/paddock-run/paddock/internal/control/history"
	"github.com/paddock-run/paddock/internal/control/volumes"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// fileAttributes are the attributes of a file in a volume. In a request, nil leaves an attribute as it is.
type fileAttributes struct {
	Mode *uint32 `json:"mode"`
	UID  *uint32 `json:"uid"`
	GID  *uint32 `json:"gid"`
}

type volumeEntry struct {
	fileAttributes

	Name       string `json:"name"`
	Type       string `json:"type"`
	Path       string `json:"path"`
	Size       int64  `json:"size"`
	LinkTarget string `json:"target,omitempty"`
	// A volume stores only the modification time, which stands in for the other two.
	Accessed time.Time `json:"atime"`
	Modified time.Time `json:"mtime"`
	Changed  time.Time `json:"ctime"`
}

var volumeEntryTypes = map[guestpb.FileType]string{
	guestpb.FileType_FILE_TYPE_FILE:      "file",
	guestpb.FileType_FILE_TYPE_DIRECTORY: "directory",
	guestpb.FileType_FILE_TYPE_SYMLINK:   "symlink",
}

func (s *server) addVolumeContentRoutes() {
	const root = " /volumecontent/{subject}"
	const createOptions = "?path&uid&gid&mode&force"
	add := func(pattern string, handler http.Handler) { s.addContentRoute(pattern, scopedtoken.Volume, handler) }

	add(newRoute("GET"+root+"/path?path", http.StatusOK, writeError, s.statVolumePath))
	add(newRoute("GET"+root+"/dir?path&depth", http.StatusOK, writeError, s.listVolumeDir))
	add(newRoute("GET"+root+"/file?path", writesOwnReply, writeError, s.readVolumeFile))
	add(newRoute("POST"+root+"/dir"+createOptions, http.StatusCreated, writeError, s.makeVolumeDir))

	pattern, write := newRoute("PUT"+root+"/file"+createOptions, http.StatusCreated, writeError, s.writeVolumeFile)
	add(pattern, withStreamedBody(write))

	add(newRoute("PATCH"+root+"/path?path", http.StatusOK, writeError, s.setVolumeAttributes))
	add(newRoute("DELETE"+root+"/path?path", http.StatusNoContent, writeError, s.removeVolumePath))
}

// volumeWriteTarget returns the request's path in its volume, for the volume service, which makes changes.
func (c *call) volumeWriteTarget() volumes.Target {
	return volumes.Target{Caller: c.caller, Ref: c.PathValue("subject"), Path: c.query("path")}
}

// volumeReadTarget returns the request's path in its volume, for the history service, which reads stored files.
func (c *call) volumeReadTarget() history.Target {
	return history.Target{Caller: c.caller, Ref: c.PathValue("subject"), Path: c.query("path"), InVolume: true}
}

// force reports whether a request may replace an existing path, and create a directory's missing parents.
func (c *call) force() bool { return c.query("force") == "true" }

func newVolumeEntry(entry *guestpb.Entry) volumeEntry {
	name := string(entry.GetPath())
	modified := entry.GetModifiedAt().AsTime()
	return volumeEntry{
		fileAttributes: fileAttributes{
			Mode: new(entry.GetMode()),
			UID:  new(numericOwner(entry.GetOwner())),
			GID:  new(numericOwner(entry.GetGroup())),
		},
		Name:       path.Base(name),
		Type:       cmp.Or(volumeEntryTypes[entry.GetType()], "unknown"),
		Path:       name,
		Size:       entry.GetSize(),
		LinkTarget: string(entry.GetLinkTarget()),
		Accessed:   modified,
		Modified:   modified,
		Changed:    modified,
	}
}

// numericOwner returns the ID of a file's user or group. A volume has no accounts, so every owner is a number except
// "root", which fails to parse and rightly gives 0.
func numericOwner(owner string) uint32 {
	id, _ := strconv.ParseUint(owner, 10, 32)
	return uint32(id)
}

func (s *server) statVolumePath(c *call, _ *empty) (any, error) {
	entry, err := s.History.Stat(c.Context(), c.volumeReadTarget())
	if err != nil {
		return nil, err
	}
	return newVolumeEntry(entry), nil
}

func (s *server) listVolumeDir(c *call, _ *empty) (any, error) {
	depth, err := c.queryInt("depth", 1, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	entries, more, err := s.History.List(c.Context(), c.volumeReadTarget(), max(int(depth), 1), 0, maxEntries)
	if more {
		return nil, errTooManyEntries()
	}
	return mapSlice(entries, newVolumeEntry), err
}

func (s *server) readVolumeFile(c *call, _ *empty) (any, error) {
	replying := false
	err := s.History.Read(c.Context(), c.volumeReadTarget(), 0, 0, func(length, _ int64) io.Writer {
		replying = true
		setDownloadHeaders(c.w, c.query("path"), length)
		return c.w
	})
	if replying {
		middleware.AbortIfError(err)
	}
	return nil, err
}

func (s *server) writeVolumeFile(c *call, _ *empty) (any, error) {
	attributes, err := parseFileAttributes(c)
	if err != nil {
		return nil, err
	}
	if !c.force() {
		if err := s.checkVolumePathFree(c); err != nil {
			return nil, err
		}
	}

	if err := s.Volumes.Write(c.Context(), c.volumeWriteTarget(), attributes.Mode, c.Body, c.ContentLength); err != nil {
		return nil, err
	}
	return s.setVolumeAttributes(c, &fileAttributes{UID: attributes.UID, GID: attributes.GID})
}

func (s *server) makeVolumeDir(c *call, _ *empty) (any, error) {
	attributes, err := parseFileAttributes(c)
	if err != nil {
		return nil, err
	}
	if !c.force() {
		if err := s.checkVolumePathFree(c); err != nil {
			return nil, err
		}
		parent := c.volumeReadTarget()
		parent.Path = path.Dir(path.Join("/", parent.Path))
		if _, err := s.History.Stat(c.Context(), parent); err != nil {
			return nil, err
		}
	}

	if err := s.Volumes.Mkdir(c.Context(), c.volumeWriteTarget(), attributes.Mode); err != nil {
		return nil, err
	}
	return s.setVolumeAttributes(c, &fileAttributes{UID: attributes.UID, GID: attributes.GID})
}

// parseFileAttributes reads the attributes of a new file or directory from the query.
func parseFileAttributes(c *call) (fileAttributes, error) {
	var attributes fileAttributes
	fields := map[string]**uint32{"mode": &attributes.Mode, "uid": &attributes.UID, "gid": &attributes.GID}
	for name, field := range fields {
		value, err := c.queryInt(name, -1, math.MaxUint32)
		if err != nil {
			return fileAttributes{}, err
		}
		if value >= 0 {
			*field = new(uint32(value))
		}
	}
	return attributes, nil
}

func (s *server) checkVolumePathFree(c *call) error {
	_, err := s.History.Stat(c.Context(), c.volumeReadTarget())
	if errdefs.Is(err, errdefs.FileNotFound) {
		return nil
	}
	if err != nil {
		return err
	}
	return errdefs.New(errdefs.FileExists, "%.200q already exists in the volume", c.query("path")).
		WithHint("set force to replace it")
}

// setVolumeAttributes applies the attributes that are set, and replies with the path's entry.
func (s *server) setVolumeAttributes(c *call, in *fileAttributes) (any, error) {
	if *in != (fileAttributes{}) {
		if err := s.Volumes.SetAttributes(c.Context(), c.volumeWriteTarget(), volume.Attributes(*in)); err != nil {
			return nil, err
		}
	}
	return s.statVolumePath(c, nil)
}

func (s *server) removeVolumePath(c *call, _ *empty) (any, error) {
	return nil, s.Volumes.Remove(c.Context(), c.volumeWriteTarget(), true)
}
