package server

import (
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/sys/diskspace"
)

// allowReclaiming lets the requests that free disk space draw on the ballast. It wraps every edge, because a request
// writes to the database before its use case runs, to record its idempotency key.
func allowReclaiming(ballast *diskspace.Ballast, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		path := strings.TrimSuffix(r.URL.Path, "/")
		if r.Method == http.MethodDelete || path == "/v1/storage/collect" || path == "/v1/server/shutdown" {
			defer ballast.Reclaiming()()
		}
		next.ServeHTTP(w, r)
	})
}
