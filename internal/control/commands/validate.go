package commands

import (
	"math"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Validate returns an error for the user if a command cannot be run as it is given.
func Validate(req *guestpb.StartRequest) error { return validateStart(req, false, 0) }

func validateStart(req *guestpb.StartRequest, wait bool, maxOutput int64) error {
	if err := validateProgram(req); err != nil {
		return err
	}
	if wait && req.GetStdinOpen() {
		return errdefs.New(errdefs.Invalid, "a request cannot both wait for a command and keep its stdin open").
			WithHint("leave out wait")
	}
	if len(req.GetStdin()) > MaxInput {
		return errdefs.New(errdefs.TooLarge, "stdin is over the limit of %s", sandbox.FormatBytes(MaxInput)).
			WithHint("send it in parts with stdin_open, or upload it as a file")
	}
	if strings.ContainsRune(req.GetScript()+req.GetCwd()+req.GetUser(), 0) {
		return errdefs.New(errdefs.Invalid, "the script, cwd or user contains a NUL byte").
			WithHint("if the text came from a UTF-16 file, save the file as UTF-8")
	}
	if err := validateArguments(req.GetArgv()); err != nil {
		return err
	}
	if err := sandbox.ValidateEnv(req.GetEnv()); err != nil {
		return err
	}
	if err := validateTerminal(req.GetTerminal()); err != nil {
		return err
	}
	return validateMaxOutput(maxOutput)
}

func validateProgram(req *guestpb.StartRequest) error {
	hasArgv := len(req.GetArgv()) > 0
	hasScript := req.GetScript() != ""
	if hasArgv && hasScript {
		return errdefs.New(errdefs.Invalid, "the command has both argv and a script").WithHint("give only one of them")
	}
	if !hasArgv && !hasScript && req.GetTerminal() == nil {
		return errdefs.New(errdefs.Invalid, "the command is empty").
			WithHint("give argv or a script, or ask for a terminal to get a shell")
	}
	if hasArgv && req.GetArgv()[0] == "" {
		return errdefs.New(errdefs.Invalid, "the name of the program is empty").WithHint("put the program first in argv")
	}
	return nil
}

func validateArguments(argv []string) error {
	for i, arg := range argv {
		if strings.ContainsRune(arg, 0) {
			return errdefs.New(errdefs.Invalid, "argv[%d] contains a NUL byte", i).
				WithHint("pass binary data on stdin or in a file")
		}
		if len(arg) > sandbox.MaxString {
			return errdefs.New(errdefs.TooLarge, "argv[%d] is over Linux's limit of 128 KiB", i).
				WithHint("pass it on stdin, in a file, or as a script")
		}
	}
	return nil
}

func validateTerminal(size *guestpb.TerminalSize) error {
	if max(size.GetCols(), size.GetRows()) > math.MaxUint16 {
		return errdefs.New(errdefs.Invalid, "the terminal is too large").
			WithHint("give at most %d columns and rows", math.MaxUint16)
	}
	return nil
}

func validateMaxOutput(size int64) error {
	if size < 0 || size > MaxOutput {
		return errdefs.New(errdefs.Invalid, "max_output is %s", sandbox.FormatBytes(size)).
			WithHint("ask for at most %s, and read the rest from the command's output", sandbox.FormatBytes(MaxOutput))
	}
	return nil
}
