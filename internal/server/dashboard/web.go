// Package dashboard serves the dashboard's files. They hold no data: the app gets all of that from the public API.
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
	// appPolicy leaves a page no way to make markup or code of a string, or to reach another origin.
	// The nonce is for the style sheets that the terminal writes.
	appPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'nonce-NONCE'; font-src 'self'; img-src 'self' blob:; connect-src 'self'; " +
		"frame-src 'self'; frame-ancestors 'none'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	// framePolicy is for a sandbox's HTML and SVG. They get no origin and no network, and only the frame's own script runs.
	framePolicy = "sandbox allow-scripts; default-src 'none'; script-src 'nonce-NONCE'; style-src 'unsafe-inline'; img-src data:; font-src data:; " +
		"frame-ancestors 'self'; base-uri 'none'; form-action 'none'"
	// marker stands for the nonce, in the policies and in the pages.
	marker = "NONCE"
)

// Wrap returns a handler that takes the dashboard's paths, and leaves the rest to next.
func Wrap(site middleware.Site, next http.Handler) http.Handler {
	files, _ := fs.Sub(built, "built/app") // the name is valid
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		name, inside := strings.CutPrefix(r.URL.Path, middleware.DashboardPath)
		switch {
		case r.Method != http.MethodGet && r.Method != http.MethodHead:
			next.ServeHTTP(w, r)
		case r.URL.Path == "/" || r.URL.Path+"/" == middleware.DashboardPath:
			http.Redirect(w, r, middleware.DashboardPath, http.StatusFound)
		case !inside:
			next.ServeHTTP(w, r)
		default:
			if _, err := site.Origins(r); err != nil {
				http.Error(w, "paddock: "+err.Error(), http.StatusForbidden)
				return
			}
			serve(w, r, files, name)
		}
	})
}

func serve(w http.ResponseWriter, r *http.Request, files fs.FS, name string) {
	header := w.Header()
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("X-DNS-Prefetch-Control", "off")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Content-Security-Policy", "default-src 'none'; sandbox")
	header.Set("Cache-Control", "no-cache")
	info, err := fs.Stat(files, name)
	switch isFile := err == nil && !info.IsDir(); {
	case name == "frame.html":
		page(w, files, name, framePolicy)
	case isFile && name != "index.html":
		if strings.HasPrefix(name, "assets/") { // their names have their hashes
			header.Set("Cache-Control", "public, max-age=31536000, immutable")
		}
		http.ServeFileFS(w, r, files, name)
	case strings.HasPrefix(name, "assets/"):
		http.NotFound(w, r)
	default: // the app has its own routes
		page(w, files, "index.html", appPolicy)
	}
}

func page(w http.ResponseWriter, files fs.FS, name, policy string) {
	html, err := fs.ReadFile(files, name)
	if errors.Is(err, fs.ErrNotExist) {
		http.Error(w, "paddock: this executable was built without the dashboard; install Node 20.19 or later, and run `make build` again", http.StatusNotFound)
		return
	}
	nonce := rand.Text()
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", strings.ReplaceAll(policy, marker, nonce))
	_, _ = w.Write(bytes.ReplaceAll(html, []byte(marker), []byte(nonce))) //nolint:gosec // the files are embedded
}
