package builder

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
)

// defaultPath is the PATH of a stage that sets none, as in Docker.
const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

const skippedNote = "Skipped: this instruction has no effect in a sandbox"

// execute announces and runs one instruction.
func (s *stage) execute(ctx context.Context, command instructions.Command) error {
	text := fmt.Sprint(command)
	if c, ok := command.(*instructions.ArgCommand); ok {
		// Declare does its own expansion, one argument at a time.
		s.build.announce(text)
		return s.file.Declare(c, s.build.job.Args, s.args, s.variables())
	}
	if err := s.expand(command); err != nil {
		return err
	}

	// A copy announces itself, because it may first have to build another stage.
	switch c := command.(type) {
	case *instructions.CopyCommand:
		return s.copy(ctx, text, newCopy(c))
	case *instructions.AddCommand:
		return s.copy(ctx, text, newAdd(c))
	}

	s.build.announce(text)
	switch c := command.(type) {
	case *instructions.RunCommand:
		return s.run(ctx, c)
	case *instructions.WorkdirCommand:
		return s.workdir(ctx, c.Path)
	default:
		return s.configure(command)
	}
}

// configure runs an instruction that changes only the manifest.
func (s *stage) configure(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			if c.Unset {
				delete(s.Env, pair.Key)
			} else {
				s.Env[pair.Key] = pair.Value
			}
		}
		return sandbox.ValidateEnv(s.Env)
	case *instructions.UserCommand:
		s.User = c.User
	case *instructions.ShellCommand:
		s.Shell = c.Shell
	case *instructions.CmdCommand:
		s.Cmd = s.argv(c.ShellDependantCmdLine)
		s.hasOwnCmd = true
	case *instructions.EntrypointCommand:
		s.Entrypoint = s.argv(c.ShellDependantCmdLine)
		if !s.hasOwnCmd {
			s.Cmd = nil
		}
	case *instructions.HealthCheckCommand:
		s.Health = c.Health.Test
	case *instructions.LabelCommand:
		s.label(c)
	case *instructions.MaintainerCommand, *instructions.ExposeCommand, *instructions.VolumeCommand,
		*instructions.StopSignalCommand:
		fmt.Fprintln(s.build.job.Log, skippedNote)
	default:
		return errdefs.New(errdefs.Invalid, "this instruction is not supported").WithHint("remove it")
	}
	return nil
}

// label keeps the one label that means something to a template.
func (s *stage) label(c *instructions.LabelCommand) {
	index := slices.IndexFunc(c.Labels, func(pair instructions.KeyValuePair) bool {
		return pair.Key == image.DevcontainerLabel
	})
	if index < 0 {
		fmt.Fprintln(s.build.job.Log, skippedNote)
		return
	}
	s.Devcontainer = c.Labels[index].Value
}

// workdir sets the working directory, and creates it for the current user if it is missing.
func (s *stage) workdir(ctx context.Context, name string) error {
	dir, err := s.absolute(ctx, name)
	if err != nil {
		return err
	}
	s.Cwd = dir

	return s.withView(ctx, func(ctx context.Context, v *view) error {
		if v.isDir(dir) {
			return nil
		}
		plan, err := newCopyPlan(v, copyInstruction{chown: s.User})
		if err != nil {
			return err
		}
		if _, err := plan.mkdirAll(dir); err != nil {
			return err
		}
		return s.runStep(ctx, []any{"mkdir", dir, s.User}, func(box *Sandbox) error { return plan.write(ctx, box) })
	})
}

// variables returns what the stage's instructions are expanded with. ENV takes precedence over ARG.
func (s *stage) variables() dockerfile.Variables {
	variables := dockerfile.Variables{"PATH": defaultPath}
	maps.Copy(variables, s.args)
	maps.Copy(variables, s.Env)
	return variables
}

// expand replaces the variables in an instruction, in place.
//
//nolint:wrapcheck // The errors are the expander's, and the caller adds the instruction and its line.
func (s *stage) expand(command instructions.Command) error {
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		if err := c.Expand(s.file.Expander(s.variables())); err != nil {
			return err
		}
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok {
		return c.ExpandRaw(s.file.RawExpander(s.variables()))
	}
	return nil
}

// absolute resolves a path against the working directory. Until a stage sets one, that is the user's home directory.
func (s *stage) absolute(ctx context.Context, name string) (string, error) {
	if path.IsAbs(name) {
		return path.Clean(name), nil
	}
	if s.Cwd != "" {
		return path.Join(s.Cwd, name), nil
	}

	var home string
	err := s.withView(ctx, func(_ context.Context, v *view) error {
		user, _, err := v.resolveOwner(s.User)
		home = user.Home
		return err
	})
	return path.Join(home, name), err
}

// argv returns the arguments of a command in either exec form or shell form.
func (s *stage) argv(line instructions.ShellDependantCmdLine) []string {
	if !line.PrependShell {
		return line.CmdLine
	}
	shell := s.Shell
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	return append(slices.Clone(shell), strings.Join(line.CmdLine, " "))
}
