package api

import (
	"io"
	"net/http"
	"reflect"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/paddock-run/paddock/internal/server/middleware"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	bytesType = "application/octet-stream"
	tarType   = "application/x-tar"
	// transferBuffer is all that the server holds of a body, however large that is.
	transferBuffer = 256 << 10
)

type readInput struct {
	AtPath
	Part
}

func bytesBody(mediaType string) *huma.RequestBody {
	return &huma.RequestBody{Content: map[string]*huma.MediaType{mediaType: {}}}
}

func (s *server) uploadOperation(route, id, summary, mediaType string) huma.Operation {
	op := operation(route, id, summary)
	op.RequestBody = bytesBody(mediaType)
	op.Responses = map[string]*huma.Response{"200": s.jsonResponse("OK", "application/json", reflect.TypeFor[paddock.Entry]())}
	return op
}

func (s *server) transferRoutes() {
	handleStream(s, operation("GET "+filesPath, "read-file", "Read a file"), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *readInput) error {
			return s.download(w, r, in.AtPath, guestapi.FilePath, &guestpb.Transfer{Target: in.file(), Offset: in.Offset, Length: in.Length})
		})
	handleStream(s, operation("GET "+filesPath+"/archive", "read-folder", "Read what a folder holds, as a tar archive"), tarType,
		func(w http.ResponseWriter, r *http.Request, in *AtPath) error {
			return s.download(w, r, *in, guestapi.ArchivePath, &guestpb.Transfer{Target: in.file()})
		})
	handleStream(s, s.uploadOperation("PUT "+filesPath, "write-file", "Replace a file at once, and make its parents", bytesType), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *modeInput) error {
			return s.upload(w, r, in.AtPath, guestapi.FilePath, &guestpb.Transfer{Target: in.file(), Mode: in.Mode.value})
		})
	handleStream(s, s.uploadOperation("PUT "+filesPath+"/archive", "write-folder", "Merge a tar archive, plain or gzipped, into a folder", tarType), bytesType,
		func(w http.ResponseWriter, r *http.Request, in *AtPath) error {
			return s.upload(w, r, *in, guestapi.ArchivePath, &guestpb.Transfer{Target: in.file()})
		})
}

func (s *server) download(w http.ResponseWriter, r *http.Request, in AtPath, route string, req *guestpb.Transfer) error {
	return s.Files.Download(r.Context(), in.target(r.Context()), route, req, func(download *guestapi.Download) error {
		w.Header().Set("Content-Disposition", "attachment")
		size := int64(transferBuffer)
		if download.Length >= 0 {
			w.Header().Set("Content-Length", strconv.FormatInt(download.Length, 10))
			size = min(size, download.Length+1)
		}
		if download.Size >= 0 {
			w.Header().Set(guestapi.SizeHeader, strconv.FormatInt(download.Size, 10))
		}
		_, err := io.CopyBuffer(struct{ io.Writer }{w}, download, make([]byte, size))
		middleware.AbortOn(err)
		return nil
	})
}

func (s *server) upload(w http.ResponseWriter, r *http.Request, in AtPath, route string, req *guestpb.Transfer) error {
	return receive(w, r, func() (any, error) {
		written, err := s.Files.Upload(r.Context(), in.target(r.Context()), route, req, struct{ io.Reader }{r.Body}, r.ContentLength)
		return entry(written), err
	})
}

// receive answers a call whose body take reads, perhaps not to its end.
func receive(w http.ResponseWriter, r *http.Request, take func() (any, error)) error {
	middleware.Receive(w, r, func() {
		if result, err := take(); err == nil {
			writeJSON(w, http.StatusOK, "application/json", result)
		} else {
			w.Header().Set("Connection", "close")
			writeProblem(w, r, err)
		}
	})
	return nil
}
