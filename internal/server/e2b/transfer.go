package e2b

import (
	"cmp"
	"compress/gzip"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"path"
	"strconv"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

type uploaded struct {
	Name     string            `json:"name"`
	Type     string            `json:"type"`
	Path     string            `json:"path"`
	Metadata map[string]string `json:"metadata,omitempty"`
}

func (s *server) transferRoutes() {
	const files = " /files?path&username&signature&signature_expiration"
	s.envd.Handle(handle("GET"+files, written, refuseGuest, s.download))
	pattern, upload := handle("POST"+files, http.StatusOK, refuseGuest, s.uploadFiles)
	s.envd.Handle(pattern, receiving(upload))
}

// receiving is for a route that may answer before it has read all of its body.
func receiving(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		middleware.Receive(w, r, func() { next.ServeHTTP(w, r) })
	})
}

// describeDownload gives its own type only to what a page may show and that cannot run. length is negative if it is not known.
func describeDownload(w http.ResponseWriter, name string, length int64) {
	kind := mime.TypeByExtension(path.Ext(name))
	if family, _, _ := strings.Cut(kind, "/"); family != "image" && family != "audio" && family != "video" || strings.Contains(kind, "xml") {
		kind = "application/octet-stream"
	}
	w.Header().Set("Content-Type", kind)
	w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": path.Base(name)}))
	if length >= 0 {
		w.Header().Set("Content-Length", strconv.FormatInt(length, 10))
	}
}

func (s *server) download(c *call, _ *none) (any, error) {
	g := guestOf(c.Context())
	return nil, s.Files.Download(c.Context(), g.Target, guestapi.FilePath, &guestpb.Transfer{Target: g.file(c.query("path"))}, func(body *guestapi.Download) error {
		describeDownload(c.w, c.query("path"), body.Length)
		_, err := io.Copy(c.w, body)
		middleware.AbortOn(err)
		return nil
	})
}

func errBody(err error) error {
	return errdefs.New(errdefs.Invalid, "the upload cannot be read: %.200s", err.Error()).WithHint("send it whole, as a form or as application/octet-stream")
}

func (s *server) uploadFiles(c *call, _ *none) (any, error) {
	body := io.Reader(struct{ io.Reader }{c.Body})
	length := c.ContentLength
	if coding := c.Header.Get("Content-Encoding"); coding == "gzip" {
		unpacked, err := gzip.NewReader(body)
		body = unpacked
		length = -1
		if err != nil {
			return nil, errBody(err)
		}
	} else if coding != "" && coding != "identity" {
		return nil, unsupported("that Content-Encoding", "use gzip, or none")
	}
	kind, parameters, _ := mime.ParseMediaType(c.Header.Get("Content-Type"))
	if kind != "multipart/form-data" {
		one, err := s.write(c, c.query("path"), body, length)
		return []uploaded{one}, err
	}
	all := []uploaded{}
	for parts := multipart.NewReader(body, parameters["boundary"]); ; {
		part, err := parts.NextRawPart()
		switch {
		case err == io.EOF: //nolint:errorlint // one that is wrapped is a form that was cut short
			return all, nil
		case err != nil:
			return nil, errBody(err)
		case part.FormName() != "file":
			return nil, unsupported("a form's other fields", `name each part "file"`)
		case len(all) > 0 && c.query("path") != "":
			return nil, errdefs.New(errdefs.Invalid, "there are several files for one path").WithHint("leave the path out, and give each a filename")
		}
		// Not FileName, which drops the folders.
		_, disposition, _ := mime.ParseMediaType(part.Header.Get("Content-Disposition"))
		one, err := s.write(c, cmp.Or(c.query("path"), disposition["filename"]), part, -1)
		all = append(all, one)
		if err != nil {
			return nil, err
		}
	}
}

func (s *server) write(c *call, name string, content io.Reader, length int64) (uploaded, error) {
	g := guestOf(c.Context())
	if name == "" {
		return uploaded{}, errdefs.New(errdefs.Invalid, "the file has no path").WithHint("give one in the URL, or as its filename in a form")
	}
	req := &guestpb.Transfer{Target: g.file(name), Attributes: map[string]string{}}
	for header := range c.Header {
		if key, ok := strings.CutPrefix(strings.ToLower(header), "x-metadata-"); ok {
			req.Attributes[metadataPrefix+key] = strings.ToValidUTF8(c.Header.Get(header), "\ufffd")
		}
	}
	e, err := s.Files.Upload(c.Context(), g.Target, guestapi.FilePath, req, content, length)
	if err == nil && len(e.GetAttributes()) < len(req.GetAttributes()) {
		err = errdefs.New(errdefs.Conflict, "the file was written without its metadata, since an earlier release started the sandbox").WithHint("pause it, and connect without its memory")
	}
	described := entryOf(e)
	return uploaded{Name: described.Name, Type: "file", Path: described.Path, Metadata: described.Metadata}, err
}
