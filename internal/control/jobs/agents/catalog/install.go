package catalog

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
)

// Memory is the least that a template with a harness has.
const Memory = 4 << 30

// Dir is where it is installed. It holds all that it needs but the C library, so it can be copied into any template.
func (h *Harness) Dir() string { return "/opt/paddock/harnesses/" + h.Name }

// Installs reports whether Paddock brings the program.
func (h *Harness) Installs() bool { return len(h.NPM)+len(h.Apt)+len(h.Files) > 0 }

// Install returns a line of shell that installs it in the base template, as root.
func (h *Harness) Install() string {
	steps := []string{"mkdir -p " + h.Dir(), "cd " + h.Dir()}
	if len(h.NPM) > 0 {
		install := "npm install --prefix . --no-fund --no-audit --no-package-lock --loglevel=error --logs-max=0 --cache=/tmp/npm -- " + dockerfile.Script(h.NPM)
		steps = append(steps, "npm_config_cache=/tmp/npm "+install, "ln -s node_modules/.bin bin", "rm -rf /tmp/npm "+strings.Join(h.Prune, " "))
	}
	if len(h.Apt) > 0 {
		steps = append(steps, "mkdir -p bin /tmp/apt", "(cd /tmp/apt && apt-get update --error-on=any && apt-get download -- "+dockerfile.Script(h.Apt)+
			` && for deb in *.deb; do dpkg-deb --extract "$deb" .; done)`, "cp -L /tmp/apt/usr/bin/* bin/", "rm -rf /tmp/apt /var/lib/apt/lists/* /var/cache/apt/*.bin")
	}
	for _, name := range slices.Sorted(maps.Keys(h.Files)) {
		steps = append(steps, fmt.Sprintf("echo %s | base64 -d | install -D /dev/stdin %s", base64.StdEncoding.EncodeToString([]byte(h.Files[name])), dockerfile.Script([]string{"./" + name})))
	}
	return strings.Join(append(steps, "chown -R root: .", "chmod -R go=rX ."), " && ")
}
