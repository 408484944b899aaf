package paddock

import (
	"fmt"
	"net/http"
	"net/url"
	"time"
	"unicode/utf8"
)

// request describes an API call, which may take several attempts.
type request struct {
	method string
	path   string
	query  url.Values
	header http.Header

	// json, unless it is nil, is encoded and sent as the body.
	json any
	// body provides a body that is not JSON.
	body bodyFunc

	// idempotent means that repeating the request is harmless, so it needs no idempotency key.
	idempotent bool
	// idempotencyKey is generated for each call unless it is set here.
	idempotencyKey string

	// status, unless it is nil, receives the HTTP status of a successful response.
	status *int
}

func get(path string) request { return request{method: http.MethodGet, path: path} }

func remove(path string) request { return request{method: http.MethodDelete, path: path} }

func post(path string, body any) request {
	return request{method: http.MethodPost, path: path, json: body}
}

func patch(path string, body any) request {
	return request{method: http.MethodPatch, path: path, json: body}
}

func put(path string, body any) request {
	return request{method: http.MethodPut, path: path, json: body}
}

func putStream(path string, body bodyFunc) request {
	return request{method: http.MethodPut, path: path, body: body}
}

func (r request) withQuery(query url.Values) request {
	r.query = query
	return r
}

// withoutKey marks a request as safe to repeat without an idempotency key.
func (r request) withoutKey() request {
	r.idempotent = true
	return r
}

// segment escapes an ID or name as one segment of a URL path, with its leading slash.
func segment(text string) string {
	switch text {
	case "":
		return "/%20" // an empty segment would refer to the whole collection, whereas a space matches nothing
	case ".":
		return "/%2E"
	case "..":
		return "/%2E%2E"
	}
	return "/" + url.PathEscape(text)
}

// params builds a query from pairs of name and value. It leaves out empty values.
func params(pairs ...string) url.Values {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if value := pairs[i+1]; value != "" {
			query.Set(pairs[i], value)
		}
	}
	return query
}

// timeParam formats a time for params. The zero time is left out.
func timeParam(t time.Time) string {
	if t.IsZero() {
		return ""
	}
	return t.Format(time.RFC3339Nano)
}

// checkUTF8 rejects text that is not valid UTF-8, which JSON encoding would silently alter.
func checkUTF8(texts []string, maps ...map[string]string) error {
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return fmt.Errorf("%.40q is not UTF-8; convert it, or pass it on stdin or in a file", text)
		}
	}
	for _, entries := range maps {
		for key, value := range entries {
			if err := checkUTF8([]string{key + "=" + value}); err != nil {
				return err
			}
		}
	}
	return nil
}
