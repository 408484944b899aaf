package commands

import (
	"cmp"
	"math"
	"strings"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/gen/guestpb"
	"github.com/paddock-run/paddock/internal/sandbox"
)

// Check refuses a command that its user got wrong.
func Check(req *guestpb.StartRequest) error { return check(req, false, 0) }

func check(req *guestpb.StartRequest, wait bool, maxOutput int64) error {
	argv, script := req.GetArgv(), req.GetScript()
	switch {
	case len(argv) > 0 && script != "":
		return fault.New(fault.Invalid, "the command has both argv and a script").Next("give one of them")
	case len(argv) == 0 && script == "" && req.GetTerminal() == nil:
		return fault.New(fault.Invalid, "the command is empty").Next("give argv or a script, or ask for a terminal to get a shell")
	case len(argv) > 0 && argv[0] == "":
		return fault.New(fault.Invalid, "the name of the program is empty").Next("put it first in argv")
	case wait && req.GetStdinOpen():
		return fault.New(fault.Invalid, "a call that waits for the command could not write to its stdin").Next("leave wait out")
	case len(req.GetStdin()) > MaxInput:
		return fault.New(fault.TooLarge, "stdin is over the limit of %s", sandbox.Bytes(MaxInput)).Next("send it in parts with stdin_open, or as a file")
	case strings.ContainsRune(script+req.GetCwd()+req.GetUser(), 0):
		return fault.New(fault.Invalid, "the script, cwd or user holds a NUL byte").Next("if it came from a UTF-16 file, save that as UTF-8")
	}
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			return fault.New(fault.Invalid, "argv[%d] holds a NUL byte", i).Next("pass binary data on stdin or in a file")
		}
		if len(arg) > sandbox.MaxString {
			return fault.New(fault.TooLarge, "argv[%d] is over Linux's limit of 128 KiB", i).Next("pass it on stdin, in a file, or as a script")
		}
	}
	return cmp.Or(sandbox.CheckEnv(req.GetEnv()), checkTerminal(req.GetTerminal()), checkMaxOutput(maxOutput))
}

func checkTerminal(size *guestpb.TerminalSize) error {
	if max(size.GetCols(), size.GetRows()) > math.MaxUint16 {
		return fault.New(fault.Invalid, "the terminal is too large").Next("give at most %d columns and rows", math.MaxUint16)
	}
	return nil
}

func checkMaxOutput(n int64) error {
	if n < 0 || n > MaxOutput {
		return fault.New(fault.Invalid, "max_output is %s", sandbox.Bytes(n)).
			Next("ask for at most %s, and read the rest from the command's output", sandbox.Bytes(MaxOutput))
	}
	return nil
}
