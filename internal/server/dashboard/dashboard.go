// Package dashboard serves the files of the web dashboard, which are built from web/ and embedded in the executable. It
// runs in the server.
//
// The files need no credential, because they hold no data. The app gets all its data from the public API.
package dashboard

import (
	"bytes"
	"crypto/rand"
	"embed"
	"errors"
	"io/fs"
	"net/http"
	"strings"

	"github.com/paddock-run/paddock/internal/server/middleware"
)

//go:embed built
var built embed.FS

const (
	// appPage is the single-page app. It is served for every path that is not a file, because the app does the routing.
	appPage = "index.html"
	// framePage is loaded in an iframe, to preview HTML and SVG that come from a sandbox.
	framePage = "frame.html"
	// assetPrefix starts the names of the files that have their content's hash in their name.
	assetPrefix = "assets/"
)

// The content security policies.
const (
	// noncePlaceholder, in a policy or in a page, is replaced by a new nonce for each response.
	noncePlaceholder = "NONCE"

	// appPolicy leaves the app no way to turn a string into markup or code, or to reach another origin. The nonce is for
	// the style sheets that the terminal generates.
	appPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-NONCE'; font-src 'self'; " +
		"img-src 'self' blob:; connect-src 'self'; frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; " +
		"form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// framePolicy gives a sandbox's HTML and SVG no origin and no network. Only the frame's own script can run.
	framePolicy = "sandbox allow-scripts; default-src 'none'; script-src 'nonce-NONCE'; style-src 'unsafe-inline'; " +
		"img-src data:; font-src data:; frame-ancestors 'self'; base-uri 'none'; form-action 'none'"
	// filePolicy makes any other file inert if a browser opens it as a page.
	filePolicy = "default-src 'none'; sandbox"
)

// Wrap returns a handler that serves the dashboard's paths, redirects "/" to them, and passes other requests to next.
func Wrap(site middleware.Site, next http.Handler) http.Handler {
	files, _ := fs.Sub(built, "built/app") // Sub fails only for an invalid name
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			next.ServeHTTP(w, r)
			return
		}
		if r.URL.Path == "/" || r.URL.Path+"/" == middleware.DashboardPath {
			http.Redirect(w, r, middleware.DashboardPath, http.StatusFound)
			return
		}
		name, inDashboard := strings.CutPrefix(r.URL.Path, middleware.DashboardPath)
		if !inDashboard {
			next.ServeHTTP(w, r)
			return
		}

		// A host name that is not the server's own may be an attempt at DNS rebinding.
		if _, err := site.Origins(r); err != nil {
			http.Error(w, "paddock: "+err.Error(), http.StatusForbidden)
			return
		}
		serve(w, r, files, name)
	})
}

// serve answers a request for a name under the dashboard's path.
func serve(w http.ResponseWriter, r *http.Request, files fs.FS, name string) {
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Content-Security-Policy", filePolicy)
	header.Set("Cache-Control", "no-cache")

	info, err := fs.Stat(files, name)
	isFile := err == nil && !info.IsDir()
	isAsset := strings.HasPrefix(name, assetPrefix)
	switch {
	case name == framePage:
		servePage(w, files, framePage, framePolicy)
	case isFile && name != appPage:
		if isAsset {
			header.Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, files, name)
	case isAsset:
		http.NotFound(w, r)
	default:
		servePage(w, files, appPage, appPolicy)
	}
}

// servePage writes an HTML page under a policy, with a new nonce in both.
func servePage(w http.ResponseWriter, files fs.FS, name, policy string) {
	html, err := fs.ReadFile(files, name)
	if errors.Is(err, fs.ErrNotExist) {
		const message = "paddock: this executable was built without the dashboard; " +
			"install Node 20.19 or later, and run `make build` again"
		http.Error(w, message, http.StatusNotFound)
		return
	}

	nonce := rand.Text()
	header := w.Header()
	header.Set("Content-Type", "text/html; charset=utf-8")
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", strings.ReplaceAll(policy, noncePlaceholder, nonce))
	html = bytes.ReplaceAll(html, []byte(noncePlaceholder), []byte(nonce))
	_, _ = w.Write(html)
}
