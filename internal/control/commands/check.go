package commands

import (
	"cmp"
	"math"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Check refuses a command that its user got wrong.
func Check(req *guestpb.StartRequest) error { return check(req, false, 0) }

func check(req *guestpb.StartRequest, wait bool, maxOutput int64) error {
	argv := req.GetArgv()
	script := req.GetScript()
	switch {
	case len(argv) > 0 && script != "":
		return errdefs.New(errdefs.Invalid, "the command has both argv and a script").WithHint("give one of them")
	case len(argv) == 0 && script == "" && req.GetTerminal() == nil:
		return errdefs.New(errdefs.Invalid, "the command is empty").WithHint("give argv or a script, or ask for a terminal to get a shell")
	case len(argv) > 0 && argv[0] == "":
		return errdefs.New(errdefs.Invalid, "the name of the program is empty").WithHint("put it first in argv")
	case wait && req.GetStdinOpen():
		return errdefs.New(errdefs.Invalid, "a call that waits for the command could not write to its stdin").WithHint("leave wait out")
	case len(req.GetStdin()) > MaxInput:
		return errdefs.New(errdefs.TooLarge, "stdin is over the limit of %s", sandbox.FormatBytes(MaxInput)).WithHint("send it in parts with stdin_open, or as a file")
	case strings.ContainsRune(script+req.GetCwd()+req.GetUser(), 0):
		return errdefs.New(errdefs.Invalid, "the script, cwd or user holds a NUL byte").WithHint("if it came from a UTF-16 file, save that as UTF-8")
	}
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			return errdefs.New(errdefs.Invalid, "argv[%d] holds a NUL byte", i).WithHint("pass binary data on stdin or in a file")
		}
		if len(arg) > sandbox.MaxString {
			return errdefs.New(errdefs.TooLarge, "argv[%d] is over Linux's limit of 128 KiB", i).WithHint("pass it on stdin, in a file, or as a script")
		}
	}
	return cmp.Or(sandbox.ValidateEnv(req.GetEnv()), checkTerminal(req.GetTerminal()), checkMaxOutput(maxOutput))
}

func checkTerminal(size *guestpb.TerminalSize) error {
	if max(size.GetCols(), size.GetRows()) > math.MaxUint16 {
		return errdefs.New(errdefs.Invalid, "the terminal is too large").WithHint("give at most %d columns and rows", math.MaxUint16)
	}
	return nil
}

func checkMaxOutput(n int64) error {
	if n < 0 || n > MaxOutput {
		return errdefs.New(errdefs.Invalid, "max_output is %s", sandbox.FormatBytes(n)).
			WithHint("ask for at most %s, and read the rest from the command's output", sandbox.FormatBytes(MaxOutput))
	}
	return nil
}
