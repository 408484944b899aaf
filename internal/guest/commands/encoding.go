package commands

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// A script that was saved on Windows fails in ways that do not mention why.
// Files are the user's and stay as they are, so the cause is named instead.

const byteOrderMark = "\ufeff"

// head returns the start of a regular file that the user may read, or "".
func (p *plan) head(name string) string {
	var buffer [512]byte
	n := 0
	_ = p.user.Do(func() error {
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

func isPlainScript(head string) bool {
	return !strings.ContainsRune(head, 0) && !strings.HasPrefix(head, byteOrderMark)
}

func encodingFault(name, head string) string {
	line, _, _ := strings.Cut(head, "\n")
	switch {
	case strings.HasPrefix(head, "\xff\xfe"), strings.HasPrefix(head, "\xfe\xff"):
		return name + " is saved as UTF-16; save it as UTF-8"
	case strings.ContainsRune(head, 0):
		return ""
	case strings.HasPrefix(head, byteOrderMark):
		return name + " starts with a byte order mark (BOM); save it as UTF-8 without one"
	case strings.HasSuffix(line, "\r"):
		return fmt.Sprintf(`%s has Windows (CRLF) line endings; save it with LF, or run: sed -i 's/\r$//' %s`, name, name)
	}
	return ""
}

// blameEncoding explains the failure of a script file, run by a shell or by its
// #! line, if its encoding is the likely cause.
func (p *plan) blameEncoding() string {
	script := p.argv[0]
	if slices.Contains([]string{"sh", "bash", "dash", "zsh"}, path.Base(script)) {
		i := slices.IndexFunc(p.argv[1:], func(arg string) bool { return !strings.HasPrefix(arg, "-") })
		if i < 0 {
			return ""
		}
		script = p.argv[1+i]
	} else if !strings.Contains(script, "/") {
		return ""
	}
	return encodingFault(script, p.head(p.user.Resolve(p.cwd, script)))
}
