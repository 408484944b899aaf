package commands

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A script that was saved on Windows fails with errors that do not mention its encoding. Paddock never converts the
// user's files, so it explains the cause instead.

const (
	utf8BOM    = "\ufeff"
	utf16LEBOM = "\xff\xfe"
	utf16BEBOM = "\xfe\xff"
)

// scriptShells are the programs whose first operand is a script file.
var scriptShells = []string{"sh", "bash", "dash", "zsh"}

// readHead returns the first bytes of a file, or "" unless it is a regular file that the user may read.
func (p *program) readHead(name string) string {
	var buffer [512]byte
	n := 0
	_ = p.user.Do(func() error {
		// Merely opening a device or a FIFO can have side effects.
		if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() {
			return err
		}
		f, err := os.OpenFile(name, os.O_RDONLY|unix.O_NONBLOCK, 0)
		if err != nil {
			return err
		}
		defer f.Close()
		n, err = f.Read(buffer[:])
		return err
	})
	return string(buffer[:n])
}

func isBinary(head string) bool { return strings.ContainsRune(head, 0) }

// isPlainText reports whether a file that starts with head is text that a shell can read.
func isPlainText(head string) bool { return !isBinary(head) && !strings.HasPrefix(head, utf8BOM) }

// describeEncodingProblem returns what is wrong with the encoding of a script that starts with head, or "".
func describeEncodingProblem(name, head string) string {
	firstLine, _, _ := strings.Cut(head, "\n")
	switch {
	case strings.HasPrefix(head, utf16LEBOM), strings.HasPrefix(head, utf16BEBOM):
		return name + " is saved as UTF-16; save it as UTF-8"
	case isBinary(head):
		return ""
	case strings.HasPrefix(head, utf8BOM):
		return name + " starts with a byte order mark (BOM); save it as UTF-8 without one"
	case strings.HasSuffix(firstLine, "\r"):
		return fmt.Sprintf(`%s has Windows (CRLF) line endings; save it with LF, or run: sed -i 's/\r$//' %s`, name, name)
	default:
		return ""
	}
}

// diagnoseScriptEncoding returns a notice for a failed command if it ran a script file whose encoding is the likely
// cause, and otherwise "".
func (p *program) diagnoseScriptEncoding() string {
	script, ok := p.scriptOperand()
	if !ok {
		return ""
	}
	return describeEncodingProblem(script, p.readHead(p.user.Resolve(p.cwd, script)))
}

// scriptOperand returns the argument that may be a script file: a shell's first operand, or a program given by path.
func (p *program) scriptOperand() (string, bool) {
	name := p.argv[0]
	if !slices.Contains(scriptShells, path.Base(name)) {
		return name, strings.Contains(name, "/")
	}
	for _, arg := range p.argv[1:] {
		if !strings.HasPrefix(arg, "-") {
			return arg, true
		}
	}
	return "", false
}
