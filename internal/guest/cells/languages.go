package cells

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"sync"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
)

//go:embed kernels/*.js kernels/paddock_kernel/*.py
var sources embed.FS

const kernelDir = rootfs.OwnDir + "/kernels"

var install = sync.OnceValue(func() error {
	kernels, _ := fs.Sub(sources, "kernels")
	return os.CopyFS(kernelDir, kernels)
})

type language struct {
	argv []string
	// encode makes the line that has a kernel run a cell.
	encode func(kernel string, req request) ([]byte, error)
	// greeting is sent at the start, and interrupt along with each SIGINT.
	greeting, interrupt string
	// needs is the next step, if it cannot start.
	needs string
	// foreign is a Jupyter kernel, whose variables cannot be changed.
	shell, foreign bool
}

func languageOf(name string) language {
	// The user's folder is kept off the path until the kernel has loaded, since a file there may be named like a library.
	python := func(module, needs string, args ...string) language {
		boot := fmt.Sprintf("import sys; sys.path[:] = [%q, *filter(None, sys.path)]; from paddock_kernel.%s import serve; sys.path[0] = ''; serve()", kernelDir, module)
		return language{argv: append([]string{"python3", "-c", boot}, args...), encode: encodeJSON, needs: needs}
	}
	switch name {
	case "python":
		return python("python", "use the code template, or one that has python3")
	case "sql":
		return python("sql", "use the code template, or run `pip install duckdb`")
	case "javascript", "typescript":
		// import() resolves from where it is written, which for -e is the user's folder.
		boot := fmt.Sprintf("require(%q).serve(%q, (name, options) => import(name, options))", kernelDir+"/node.js", name)
		return language{
			argv: []string{"node", "--expose-internals", "-e", boot}, encode: encodeJSON, interrupt: "\n",
			needs: "use the code template, or one that has Node 18 or later, and for TypeScript `npm install -g sucrase`",
		}
	case "bash":
		// Only an interactive shell survives an interrupt. Its prompts and remarks go nowhere, on either stream: Alpine's uses stdout.
		const boot = `exec 5>&2 6>&1 >/dev/null 2>&1 <&3 3<&-; command -v bash >&2 && exec bash --norc --noediting -i; exec sh -i`
		return language{
			argv: []string{"sh", "-c", boot}, encode: encodeShell, shell: true, needs: "use a template that has a shell",
			greeting: `set +m; unset HISTFILE; [ -z "$BASH" ] || { set +H +o history; trap '` + shellInterrupt + "' PWR; }\n" + shellEnd,
		}
	}
	l := python("jupyter", "choose python, javascript, typescript, sql or bash, or install that Jupyter kernel and `pip install jupyter_client`", name)
	l.foreign = true
	return l
}

func encodeJSON(_ string, req request) ([]byte, error) {
	line, err := json.Marshal(req)
	return append(line, '\n'), err
}

// shellInterrupt acts only within a cell, since between cells it would cut a request in two.
const shellInterrupt = `[[ -z ${BASH_SOURCE-} ]] || \builtin kill -INT $$`

// shellEnd has a line of its own, since an interrupt abandons the rest of one.
const shellEnd = `\echo "{\"end\":true,\"status\":$?}" >&4` + "\n"

func scriptOf(kernel string) string { return kernelDir + "/" + kernel }

var shellName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })

// encodeShell passes the code in a file, so that nothing in it can be taken for the next line.
func encodeShell(kernel string, req request) ([]byte, error) {
	var line strings.Builder
	for name, value := range req.Env {
		switch {
		case !shellName().MatchString(name):
		case value == nil:
			fmt.Fprintf(&line, "unset %s\n", name)
		default:
			fmt.Fprintf(&line, "export %s='%s'\n", name, strings.ReplaceAll(*value, "'", `'\''`))
		}
	}
	if req.Reseed {
		line.WriteString("RANDOM=${SRANDOM-$$}\n")
	}
	fmt.Fprintf(&line, ". %s </dev/null >&6 2>&5 4>&- 5>&- 6>&-\n%s", scriptOf(kernel), shellEnd)
	return []byte(line.String()), os.WriteFile(scriptOf(kernel), []byte(req.Code+"\n"), 0o644)
}
