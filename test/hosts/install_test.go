//go:build slow

package hosts

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/test/harness"
)

func TestInstalledCopiesRunAwayFromTheCheckout(t *testing.T) {
	methods := map[string]struct {
		install          func(dir string) *exec.Cmd
		program, notices string
	}{
		"tarball": {func(dir string) *exec.Cmd {
			return exec.Command("tar", "-xf", released(t, "paddock-*-linux-*.tar.gz"), "-C", dir, "--strip-components=1")
		}, "paddock", "NOTICES"},
		"make install": {func(dir string) *exec.Cmd {
			return exec.Command("make", "-C", harness.Root(), "install", "PREFIX="+dir)
		}, "bin/paddock", "share/doc/paddock/NOTICES"},
	}
	for name, method := range methods {
		for _, root := range []bool{true, false} {
			t.Run(fmt.Sprintf("%s, root %v", name, root), func(t *testing.T) {
				s := harness.Home(t)
				prefix := filepath.Join(s.Dir, "a prefix")
				require.NoError(t, os.Mkdir(prefix, 0o755))
				succeed(t, method.install(prefix))
				s.Program = filepath.Join(prefix, method.program)
				if !root {
					require.NoError(t, s.DropRoot())
				}
				require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "n"), []byte("6"), 0o644))
				const script = `python3 -c "print($(cat n) * 7)"; sudo dmesg | head -1`
				out := succeed(t, s.Command("run", "--in", "n", "--", "sh", "-c", script))
				require.Regexp(t, `^42\n.*gVisor`, out)

				notices, err := os.ReadFile(filepath.Join(prefix, method.notices))
				require.NoError(t, err)
				for _, embedded := range []string{"gvisor.dev/gvisor v", "modernc.org/sqlite v", "The Go standard library"} {
					require.Contains(t, string(notices), embedded)
				}
			})
		}
	}
}
