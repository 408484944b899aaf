// Command up runs a test cluster with Paddock installed until Ctrl-C, for debugging by hand. `make cluster` runs it.
package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/cluster/rig"
	"github.com/paddock-run/paddock/test/harness"
)

const ready = `The cluster is up. Press Ctrl-C to stop it. Its logs are in %s/logs.

  .build/enter [COMMAND]    run a shell or a command in the hub, with kubectl, helm and paddock pointed at %s
  make cluster-reload       rebuild the executable, and upgrade the release to it and to the current chart
`

// The rig and its servers need a *testing.T, so main runs up as a test. The arguments are files of extra Helm values.
func main() {
	rig.Enter()
	files := os.Args[1:]
	os.Args = []string{os.Args[0], "-test.v"}
	all := func(_, _ string) (bool, error) { return true, nil }
	testing.Main(all, []testing.InternalTest{{Name: "up", F: func(t *testing.T) { up(t, files) }}}, nil, nil)
}

func up(t *testing.T, files []string) {
	var values []string
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		values = append(values, string(text))
	}
	c := rig.Start(t)
	r := c.Install(t, values...)
	r.Upload(t, "base", "code")

	script := fmt.Sprintf(
		"#!/bin/sh\n[ -e %s/pid ] || { echo 'The cluster has ended. Run make cluster.' >&2; exit 1; }\n",
		quote(c.Dir),
	)
	for _, entry := range append(append(c.Env(), r.Env()...), "RIG_DIR="+c.Dir, "DATABASE="+r.Database) {
		if path, ok := strings.CutPrefix(entry, "PATH="); ok {
			entry = "PATH=" + filepath.Join(harness.Root(), "bin") + ":" + path
		}
		if !strings.HasPrefix(entry, "HOME=") {
			script += "export " + quote(entry) + "\n"
		}
	}
	script += `[ $# -gt 0 ] || set -- "${SHELL:-sh}"
exec nsenter --target "$(cat "$RIG_DIR/pid")" --net --mount --pid env --chdir="$PWD" "$@"` + "\n"
	require.NoError(t, os.WriteFile(filepath.Join(harness.Root(), ".build", "enter"), []byte(script), 0o700))
	fmt.Printf(ready, c.Dir, r.URL)
	for {
		time.Sleep(time.Hour)
	}
}

func quote(word string) string { return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'" }
