package runner

import (
	"net/http"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// automaticHeader carries the diskspace.Automatic mark from the context of a call in the server to the context of its
// handler in the runner. Work that no user has asked for must leave more of the host's disk free.
const automaticHeader = "Paddock-Automatic"

// automaticTransport sets automaticHeader on each request whose context has the mark.
type automaticTransport struct{ next http.RoundTripper }

func (t automaticTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if diskspace.IsAutomatic(req.Context()) {
		req = req.Clone(req.Context())
		req.Header.Set(automaticHeader, "true")
	}
	return t.next.RoundTrip(req)
}

// withAutomaticContext marks the context of a request that has automaticHeader.
func withAutomaticContext(req *http.Request) *http.Request {
	if req.Header.Get(automaticHeader) == "" {
		return req
	}
	return req.WithContext(diskspace.Automatic(req.Context()))
}
