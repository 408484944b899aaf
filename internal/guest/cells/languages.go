package cells

import (
	"embed"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
)

//go:embed kernels/*.js kernels/paddock_kernel/*.py
var kernelSources embed.FS

// kernelDir is where the kernels' sources are installed in the guest.
const kernelDir = rootfs.AgentDir + "/kernels"

// installKernels copies the kernels' sources to kernelDir, the first time that it is called.
var installKernels = sync.OnceValue(func() error {
	sources, _ := fs.Sub(kernelSources, "kernels") // The name is valid.
	return os.CopyFS(kernelDir, sources)
})

// language says how to start a kernel for a language, and how to talk to it.
type language struct {
	argv []string
	// encodeRequest returns the input that makes the named kernel run a cell.
	encodeRequest func(kernelName string, req request) ([]byte, error)
	// startupInput is sent to the kernel when it starts.
	startupInput string
	// interruptInput is sent to the kernel along with each SIGINT.
	interruptInput string
	// installHint tells the user what to do if the kernel cannot start.
	installHint string
	isShell     bool
	// isJupyter is set for a third-party Jupyter kernel, whose environment variables cannot be changed once it runs.
	isJupyter bool
}

// lookupLanguage returns the named language. Any name that is not built in is taken to be a Jupyter kernel's.
func lookupLanguage(name string) language {
	switch name {
	case "python":
		return pythonKernel("python", "use the code template, or another template that has python3")
	case "sql":
		return pythonKernel("sql", "use the code template, or run `pip install duckdb`")
	case "javascript", "typescript":
		return nodeKernel(name)
	case "bash":
		return shellKernel()
	default:
		return jupyterKernel(name)
	}
}

// pythonKernel returns a language whose kernel is a module of the Python package paddock_kernel.
func pythonKernel(module, installHint string) language {
	// The working directory is left off sys.path until the kernel has loaded, because a file there may have the same
	// name as a library.
	const bootstrap = "import sys; sys.path[:] = [%q, *filter(None, sys.path)]; " +
		"from paddock_kernel.%s import serve; sys.path[0] = ''; serve()"
	return language{
		argv:          []string{"python3", "-c", fmt.Sprintf(bootstrap, kernelDir, module)},
		encodeRequest: encodeJSONRequest,
		installHint:   installHint,
	}
}

func jupyterKernel(name string) language {
	lang := pythonKernel("jupyter",
		"choose python, javascript, typescript, sql or bash, or install that Jupyter kernel and `pip install jupyter_client`")
	lang.argv = append(lang.argv, name)
	lang.isJupyter = true
	return lang
}

func nodeKernel(name string) language {
	// import() resolves names from the file in which it is written. Code passed with -e counts as being in the working
	// directory, so the function that calls import() is defined here and not in node.js.
	const bootstrap = "require(%q).serve(%q, (name, options) => import(name, options))"
	return language{
		argv:           []string{"node", "--expose-internals", "-e", fmt.Sprintf(bootstrap, kernelDir+"/node.js", name)},
		encodeRequest:  encodeJSONRequest,
		interruptInput: "\n",
		installHint: "use the code template, or another template that has Node 18 or later; " +
			"for TypeScript, also run `npm install -g sucrase`",
	}
}

func encodeJSONRequest(_ string, req request) ([]byte, error) {
	line, err := json.Marshal(req)
	if err != nil {
		return nil, fmt.Errorf("encode the cell: %w", err)
	}
	return append(line, '\n'), nil
}
