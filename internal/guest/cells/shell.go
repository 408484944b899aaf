package cells

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
)

// The shell kernel has no program of its own. It is an ordinary shell, which reads commands from the requests pipe.

const (
	// shellBootstrap starts an interactive shell, because only that survives an interrupt. The shell's own prompts and
	// messages are discarded from both streams, since Alpine's shell prints them to stdout. The real stderr and stdout
	// are saved as descriptors 5 and 6, for cells to use.
	shellBootstrap = `exec 5>&2 6>&1 >/dev/null 2>&1 <&3 3<&-; ` +
		`command -v bash >&2 && exec bash --norc --noediting -i; exec sh -i`

	// shellInterruptTrap is bash's handler for SIGPWR. It acts only during a cell, because between cells an interrupt
	// could cut a request in two.
	shellInterruptTrap = `[[ -z ${BASH_SOURCE-} ]] || \builtin kill -INT $$`

	// shellSetup turns off job control and history, and installs the trap if the shell is bash.
	shellSetup = `set +m; unset HISTFILE; ` +
		`[ -z "$BASH" ] || { set +H +o history; trap '` + shellInterruptTrap + "' PWR; }\n"

	// shellEndMessage sends the message that ends a cell. It needs a line of its own, because an interrupt makes the
	// shell abandon the rest of the current line.
	shellEndMessage = `\echo "{\"end\":true,\"status\":$?}" >&4` + "\n"
)

// shellVariableName matches the names that a shell can set. It is compiled on first use, so that it does not slow the
// guest agent's start.
var shellVariableName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[A-Za-z_]\w*$`) })

func shellKernel() language {
	return language{
		argv:          []string{"sh", "-c", shellBootstrap},
		encodeRequest: encodeShellRequest,
		startupInput:  shellSetup + shellEndMessage,
		installHint:   "use a template that has a shell",
		isShell:       true,
	}
}

// shellScriptPath returns the file that holds the current cell of a shell kernel.
func shellScriptPath(kernelName string) string { return kernelDir + "/" + kernelName }

// encodeShellRequest writes the cell's code to a file, and returns the commands that run it. If the code were sent
// directly, an unclosed quote in it could swallow the commands that follow.
func encodeShellRequest(kernelName string, req request) ([]byte, error) {
	script := shellScriptPath(kernelName)
	if err := os.WriteFile(script, []byte(req.Code+"\n"), 0o644); err != nil {
		return nil, err
	}

	var input bytes.Buffer
	for name, value := range req.Env {
		if !shellVariableName().MatchString(name) {
			continue
		}
		if value == nil {
			fmt.Fprintf(&input, "unset %s\n", name)
		} else {
			fmt.Fprintf(&input, "export %s='%s'\n", name, strings.ReplaceAll(*value, "'", `'\''`))
		}
	}
	if req.Reseed {
		input.WriteString("RANDOM=${SRANDOM-$$}\n")
	}
	// The cell gets the real stdout and stderr, and none of the protocol's descriptors.
	fmt.Fprintf(&input, ". %s </dev/null >&6 2>&5 4>&- 5>&- 6>&-\n", script)
	input.WriteString(shellEndMessage)
	return input.Bytes(), nil
}
