package devcontainer

import (
	"fmt"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/shell"
)

// The scripts in this file use only the builtins of a POSIX shell, since an image may have little else.

// featureDir is where a feature's files are while its install.sh runs.
const featureDir = "/tmp/dev-container-feature"

// accountFunction sets home and login_shell to those of the user with a name or an ID, or to nothing.
const accountFunction = `account() {
	[ -r /etc/passwd ] && while IFS=: read -r name _ id _ _ home login_shell; do
		case ${1%%:*} in "$name" | "$id") return ;; esac
	done </etc/passwd
	home= login_shell=
}
`

// installScript takes itself, the container's user, the remote user, and then each option as NAME=VALUE.
const installScript = accountFunction + `account "$2"; export _CONTAINER_USER="$2" _CONTAINER_USER_HOME="$home"
account "$3"; export _REMOTE_USER="$3" _REMOTE_USER_HOME="$home"
shift 3
for option do export "$option"; done
cd ` + featureDir + ` && { [ -x install.sh ] || chmod +x install.sh; } && exec ./install.sh`

// probeFlags has the flags of the user's shell for each value of userEnvProbe.
var probeFlags = map[string]string{
	"":                      "-lic",
	"loginInteractiveShell": "-lic",
	"loginShell":            "-lc",
	"interactiveShell":      "-ic",
}

// probeScript returns a script that takes over the variables which the user's shell sets in its startup files.
func probeScript(userEnvProbe string) (string, error) {
	if userEnvProbe == "none" {
		return "", nil
	}
	flags, ok := probeFlags[userEnvProbe]
	if !ok {
		return "", errdefs.New(errdefs.Invalid, "%.80q is not a value of userEnvProbe", userEnvProbe).
			WithHint("choose from: none, loginShell, interactiveShell, loginInteractiveShell")
	}
	// The startup files may print anything, so the variables come through a descriptor of their own.
	const script = `%s` + `eval "$(account "$USER"; "${login_shell:-/bin/sh}" %s '/bin/sh -c "unset PWD; export -p" >&9' \
	9>&1 >/dev/null 2>&1 </dev/null)"`
	return fmt.Sprintf(script, accountFunction, flags), nil
}

// inParallel returns a script that runs other scripts at the same time, and fails if any of them does.
func inParallel(scripts []string) string {
	if len(scripts) == 0 {
		return ""
	}
	var text strings.Builder
	for _, script := range scripts {
		text.WriteString("/bin/sh -c " + shell.Quote(script) + ` & set -- "$@" $!; `)
	}
	return text.String() + `status=0; for pid do wait "$pid" || status=$?; done; exit "$status"`
}
