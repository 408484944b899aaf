package catalog

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/sys/shell"
)

// Memory is the least memory, in bytes, that a template with a harness gives its sandboxes by default.
const Memory = 4 << 30

// Dir returns the directory that the harness is installed in. The directory has everything that the harness needs
// except for the C library, so it can be copied into any template.
func (h *Harness) Dir() string { return "/opt/paddock/harnesses/" + h.Name }

// Installs reports whether Paddock installs the harness. If not, the sandbox's template must already have the program.
func (h *Harness) Installs() bool { return len(h.NPM)+len(h.Apt)+len(h.Files) > 0 }

// Install returns the shell script that installs the harness, to be run as root in the base template. The script's text
// is part of a build cache key, so any change to it makes every server install its harnesses again.
func (h *Harness) Install() string {
	steps := slices.Concat(
		[]string{"mkdir -p " + h.Dir(), "cd " + h.Dir()},
		h.npmSteps(),
		h.aptSteps(),
		h.fileSteps(),
		[]string{"chown -R root: .", "chmod -R go=rX ."},
	)
	return strings.Join(steps, " && ")
}

func (h *Harness) npmSteps() []string {
	if len(h.NPM) == 0 {
		return nil
	}
	const flags = "--prefix . --no-fund --no-audit --no-package-lock --loglevel=error --logs-max=0 --cache=/tmp/npm"
	return []string{
		"npm_config_cache=/tmp/npm npm install " + flags + " -- " + shell.Command(h.NPM),
		"ln -s node_modules/.bin bin",
		"rm -rf /tmp/npm " + strings.Join(h.Prune, " "),
	}
}

// aptSteps copies the packages' programs into Dir, without installing the packages.
func (h *Harness) aptSteps() []string {
	if len(h.Apt) == 0 {
		return nil
	}
	download := "apt-get update --error-on=any && apt-get download -- " + shell.Command(h.Apt)
	const extract = `for deb in *.deb; do dpkg-deb --extract "$deb" .; done`
	return []string{
		"mkdir -p bin /tmp/apt",
		"(cd /tmp/apt && " + download + " && " + extract + ")",
		"cp -L /tmp/apt/usr/bin/* bin/",
		"rm -rf /tmp/apt /var/lib/apt/lists/* /var/cache/apt/*.bin",
	}
}

func (h *Harness) fileSteps() []string {
	var steps []string
	for _, name := range slices.Sorted(maps.Keys(h.Files)) {
		content := base64.StdEncoding.EncodeToString([]byte(h.Files[name]))
		quotedPath := shell.Command([]string{"./" + name})
		steps = append(steps, fmt.Sprintf("echo %s | base64 -d | install -D /dev/stdin %s", content, quotedPath))
	}
	return steps
}
