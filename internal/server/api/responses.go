package api

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/paddock-run/paddock/internal/server/middleware"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// none is the input of a handler that has no parameters, or the output of a handler that responds with status 204.
type none = struct{}

// response is a JSON response with the route's default status.
type response[T any] struct{ Body T }

// pageResponse is a response with one page of a list.
type pageResponse[T any] = response[paddock.Page[T]]

// statusResponse is a JSON response whose status the handler chooses.
type statusResponse[T any] struct {
	Status int
	Body   T
}

// respond converts the result of a service call to a response, or returns the call's error.
func respond[From, To any](convert func(From) To, result From, err error) (*response[To], error) {
	if err != nil {
		return nil, err
	}
	return &response[To]{Body: convert(result)}, nil
}

// respondWith is like respond, for a result that needs no conversion.
func respondWith[T any](result T, err error) (*response[T], error) {
	if err != nil {
		return nil, err
	}
	return &response[T]{Body: result}, nil
}

// respondList is like respond, for a list that always fits in one page.
func respondList[From, To any](convert func(From) To, results []From, err error) (*pageResponse[To], error) {
	if err != nil {
		return nil, err
	}
	return &pageResponse[To]{Body: paddock.Page[To]{Items: convertAll(results, convert)}}, nil
}

// createdOrExisting is the response to a create that may have returned an existing resource instead.
func createdOrExisting[T any](body T, created bool) *statusResponse[T] {
	if created {
		return &statusResponse[T]{Status: http.StatusCreated, Body: body}
	}
	return &statusResponse[T]{Status: http.StatusOK, Body: body}
}

func writeJSON(w http.ResponseWriter, status int, mediaType string, body any) {
	var encoded bytes.Buffer
	middleware.AbortIfError(jsonFormat.Marshal(&encoded, body))
	w.Header().Set("Content-Type", mediaType)
	w.Header().Set("Content-Length", strconv.Itoa(encoded.Len()))
	w.WriteHeader(status)
	_, _ = encoded.WriteTo(w) // fails only if the client has gone
}

// serveUpload calls store, which reads the request body, and responds with its result as JSON. It responds to an error
// itself, because store may not have read the whole body.
func serveUpload[T any](w http.ResponseWriter, r *http.Request, store func() (T, error)) {
	middleware.ServeUpload(w, r, func() {
		result, err := store()
		if err != nil {
			w.Header().Set("Connection", "close")
			writeProblem(w, r, err)
			return
		}
		writeJSON(w, http.StatusOK, jsonType, result)
	})
}

// attachment writes a download. It sets no headers until the first write, so an earlier failure can still be sent as
// an ordinary error response.
type attachment struct {
	w http.ResponseWriter
	// sizeHeaders are sent with the first write.
	sizeHeaders map[string]int64
	started     bool
}

func (a *attachment) Write(p []byte) (int, error) {
	if !a.started {
		a.started = true
		a.w.Header().Set("Content-Disposition", "attachment")
		for name, value := range a.sizeHeaders {
			a.w.Header().Set(name, strconv.FormatInt(value, 10))
		}
	}
	return a.w.Write(p)
}

// finish takes the result of writing the download. It returns an error only if nothing has been written. After that,
// it aborts the response instead.
func (a *attachment) finish(err error) error {
	if err == nil {
		_, err = a.Write(nil) // an empty download needs its headers too
	}
	if a.started {
		middleware.AbortIfError(err)
	}
	return err
}
