package runner

import (
	"net/http"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// automaticHeader carries diskspace.Automatic from the context of a call to that of its handler.
const automaticHeader = "Paddock-Automatic"

type automaticTransport struct{ next http.RoundTripper }

func (t automaticTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if diskspace.IsAutomatic(req.Context()) {
		req = req.Clone(req.Context())
		req.Header.Set(automaticHeader, "true")
	}
	return t.next.RoundTrip(req)
}

func withAutomatic(req *http.Request) *http.Request {
	if req.Header.Get(automaticHeader) == "" {
		return req
	}
	return req.WithContext(diskspace.Automatic(req.Context()))
}
