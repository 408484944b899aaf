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
	"github.com/paddock-run/paddock/internal/storage/database"
	"github.com/paddock-run/paddock/internal/storage/volume"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

type (
	volumeRequest struct {
		Name string `json:"name"`
	}
	volumeInfo struct {
		ID    string `json:"volumeID"`
		Name  string `json:"name"`
		Token string `json:"token,omitempty"`
	}
	attributes struct {
		Mode *uint32 `json:"mode"`
		UID  *uint32 `json:"uid"`
		GID  *uint32 `json:"gid"`
	}
	volumeEntry struct {
		attributes
		Name   string `json:"name"`
		Type   string `json:"type"`
		Path   string `json:"path"`
		Size   int64  `json:"size"`
		Target string `json:"target,omitempty"`
		// A volume keeps one time for all three.
		Accessed time.Time `json:"atime"`
		Modified time.Time `json:"mtime"`
		Changed  time.Time `json:"ctime"`
	}
)

func (s *server) volumeRoutes() {
	withToken := func(c *call) func(*volumes.Status, error) (any, error) {
		return func(v *volumes.Status, err error) (any, error) {
			if err != nil {
				return nil, err
			}
			return volumeInfo{ID: v.ID, Name: v.Name, Token: s.Passes.Token(scopedtoken.Volume, v.ID, c.key.ID)}, nil
		}
	}
	route(s, "POST /volumes", http.StatusCreated, func(c *call, in *volumeRequest) (any, error) {
		return withToken(c)(s.Volumes.Create(c.Context(), c.key, volumes.Request{Name: in.Name}))
	})
	route(s, "GET /volumes/{volume}", http.StatusOK, func(c *call, _ *none) (any, error) {
		return withToken(c)(s.Volumes.Get(c.Context(), c.key, c.PathValue("volume")))
	})
	route(s, "GET /volumes", http.StatusOK, func(c *call, _ *none) (any, error) {
		all, err := listing[*volumes.Status]{
			fetch: func(page database.Page) ([]*volumes.Status, error) { return s.Volumes.List(c.Context(), c.key, page) },
			place: func(v *volumes.Status) (time.Time, string) { return v.CreatedAt, v.ID },
		}.all()
		return each(all, func(v *volumes.Status) volumeInfo { return volumeInfo{ID: v.ID, Name: v.Name} }), err
	})
	route(s, "DELETE /volumes/{volume}", http.StatusNoContent, func(c *call, _ *none) (any, error) {
		return nil, s.Volumes.Delete(c.Context(), c.key, c.PathValue("volume"))
	})

	const content, making = " /volumecontent/{subject}/", "?path&uid&gid&mode&force"
	add := func(pattern string, handler http.Handler) { s.withToken(pattern, scopedtoken.Volume, handler) }
	add(handle("GET"+content+"path?path", http.StatusOK, refuse, s.statVolume))
	add(handle("GET"+content+"dir?path&depth", http.StatusOK, refuse, s.listVolume))
	add(handle("GET"+content+"file?path", written, refuse, s.readVolume))
	add(handle("POST"+content+"dir"+making, http.StatusCreated, refuse, s.makeVolumeFolder))
	pattern, write := handle("PUT"+content+"file"+making, http.StatusCreated, refuse, s.writeVolume)
	add(pattern, receiving(write))
	add(handle("PATCH"+content+"path?path", http.StatusOK, refuse, func(c *call, in *attributes) (any, error) { return s.setAttributes(c, *in) }))
	add(handle("DELETE"+content+"path?path", http.StatusNoContent, refuse, func(c *call, _ *none) (any, error) {
		return nil, s.Volumes.Remove(c.Context(), c.inVolume(), true)
	}))
}

func (c *call) inVolume() volumes.Target {
	return volumes.Target{Caller: c.key, Ref: c.PathValue("subject"), Path: c.query("path")}
}

func (c *call) stored() history.Target {
	return history.Target{Caller: c.key, Ref: c.PathValue("subject"), Path: c.query("path"), InVolume: true}
}

var volumeTypes = map[guestpb.FileType]string{
	guestpb.FileType_FILE_TYPE_FILE: "file", guestpb.FileType_FILE_TYPE_DIRECTORY: "directory", guestpb.FileType_FILE_TYPE_SYMLINK: "symlink",
}

func volumeEntryOf(e *guestpb.Entry) volumeEntry {
	// A volume has no accounts, so its owners are numbers, but for root.
	id := func(owner string) *uint32 {
		n, _ := strconv.ParseUint(owner, 10, 32)
		return new(uint32(n))
	}
	name := string(e.GetPath())
	at := e.GetModifiedAt().AsTime()
	return volumeEntry{
		attributes: attributes{Mode: new(e.GetMode()), UID: id(e.GetOwner()), GID: id(e.GetGroup())},
		Name:       path.Base(name), Path: name, Type: cmp.Or(volumeTypes[e.GetType()], "unknown"), Size: e.GetSize(), Target: string(e.GetLinkTarget()),
		Accessed: at, Modified: at, Changed: at,
	}
}

func (s *server) statVolume(c *call, _ *none) (any, error) {
	e, err := s.History.Stat(c.Context(), c.stored())
	return volumeEntryOf(e), err
}

func (s *server) listVolume(c *call, _ *none) (any, error) {
	depth, err := c.number("depth", math.MaxInt32)
	if err != nil {
		return nil, err
	}
	entries, more, err := s.History.List(c.Context(), c.stored(), max(int(*cmp.Or(depth, new(int64))), 1), 0, maxEntries)
	if more {
		err = errTooManyEntries()
	}
	return each(entries, volumeEntryOf), err
}

func (s *server) readVolume(c *call, _ *none) (any, error) {
	begun := false
	err := s.History.Read(c.Context(), c.stored(), 0, 0, func(length, _ int64) io.Writer {
		begun = true
		describeDownload(c.w, c.query("path"), length)
		return c.w
	})
	if begun {
		middleware.AbortOn(err)
	}
	return nil, err
}

// prepare reads what a new file or folder is to have, and refuses a name that is taken unless the call forces it.
func (s *server) prepare(c *call) (a attributes, err error) {
	for name, into := range map[string]**uint32{"mode": &a.Mode, "uid": &a.UID, "gid": &a.GID} {
		n, numberErr := c.number(name, math.MaxUint32)
		err = cmp.Or(err, numberErr)
		if n != nil {
			*into = new(uint32(*n))
		}
	}
	if err != nil || c.query("force") == "true" {
		return a, err
	}
	if _, err = s.History.Stat(c.Context(), c.stored()); err == nil {
		return a, errdefs.New(errdefs.FileExists, "%.200q exists in the volume", c.query("path")).WithHint("set force")
	} else if errdefs.Is(err, errdefs.FileNotFound) {
		err = nil
	}
	return a, err
}

func (s *server) setAttributes(c *call, a attributes) (any, error) {
	if a != (attributes{}) {
		if err := s.Volumes.SetAttributes(c.Context(), c.inVolume(), volume.Attributes(a)); err != nil {
			return nil, err
		}
	}
	return s.statVolume(c, nil)
}

func (s *server) writeVolume(c *call, _ *none) (any, error) {
	a, err := s.prepare(c)
	if err == nil {
		err = s.Volumes.Write(c.Context(), c.inVolume(), a.Mode, c.Body, c.ContentLength)
	}
	if err != nil {
		return nil, err
	}
	return s.setAttributes(c, attributes{UID: a.UID, GID: a.GID})
}

func (s *server) makeVolumeFolder(c *call, _ *none) (any, error) {
	a, err := s.prepare(c)
	if parent := c.stored(); err == nil && c.query("force") != "true" {
		parent.Path = path.Dir(path.Join("/", parent.Path))
		_, err = s.History.Stat(c.Context(), parent)
	}
	if err == nil {
		err = s.Volumes.Mkdir(c.Context(), c.inVolume(), a.Mode)
	}
	if err != nil {
		return nil, err
	}
	return s.setAttributes(c, attributes{UID: a.UID, GID: a.GID})
}
