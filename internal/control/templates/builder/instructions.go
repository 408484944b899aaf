package builder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// variables are the stage's arguments, with its environment over them.
func (s *stage) variables() dockerfile.Variables {
	all := dockerfile.Variables{"PATH": defaultPath}
	maps.Copy(all, s.args)
	maps.Copy(all, s.Env)
	return all
}

func (s *stage) expand(command instructions.Command) (err error) {
	d := s.build.job.Dockerfile
	if c, ok := command.(instructions.SupportsSingleWordExpansion); ok {
		err = c.Expand(d.Expander(s.variables(), false))
	}
	if c, ok := command.(instructions.SupportsSingleWordExpansionRaw); ok && err == nil {
		err = c.ExpandRaw(d.Expander(s.variables(), true))
	}
	return err
}

func (s *stage) execute(ctx context.Context, command instructions.Command) error {
	job := s.build.job
	text := fmt.Sprint(command)
	if c, ok := command.(*instructions.ArgCommand); ok {
		s.build.announce(text)
		return job.Dockerfile.Declare(c, job.Args, s.args, s.variables())
	} else if err := s.expand(command); err != nil {
		return err
	}
	switch c := command.(type) {
	case *instructions.CopyCommand:
		return s.copy(ctx, text, c.From, copying{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, Exclude: c.ExcludePatterns})
	case *instructions.AddCommand:
		return s.copy(ctx, text, "", copying{SourcesAndDest: c.SourcesAndDest, Chown: c.Chown, Chmod: c.Chmod, Exclude: c.ExcludePatterns, Add: true, Checksum: c.Checksum, Unpack: c.Unpack})
	}
	s.build.announce(text)
	switch c := command.(type) {
	case *instructions.RunCommand:
		return s.run(ctx, c)
	case *instructions.WorkdirCommand:
		dir, err := s.absolute(ctx, c.Path)
		s.Cwd = dir
		if err != nil {
			return err
		}
		return s.mkdir(ctx, dir, s.User)
	case *instructions.EnvCommand:
		for _, pair := range c.Env {
			s.Env[pair.Key] = pair.Value
			if c.Unset {
				delete(s.Env, pair.Key)
			}
		}
		return sandbox.ValidateEnv(s.Env)
	case *instructions.UserCommand:
		s.User = c.User
	case *instructions.ShellCommand:
		s.Shell = c.Shell
	case *instructions.CmdCommand:
		s.Cmd = s.argv(c.ShellDependantCmdLine)
		s.ownCmd = true
	case *instructions.EntrypointCommand:
		s.Entrypoint = s.argv(c.ShellDependantCmdLine)
		if !s.ownCmd {
			s.Cmd = nil
		}
	case *instructions.HealthCheckCommand:
		s.Health = c.Health.Test
	case *instructions.LabelCommand, *instructions.MaintainerCommand, *instructions.ExposeCommand, *instructions.VolumeCommand, *instructions.StopSignalCommand:
		fmt.Fprintln(job.Log, "It describes the image, and changes nothing in a sandbox")
	default:
		return errdefs.New(errdefs.Invalid, "this instruction is not supported").WithHint("leave it out")
	}
	return nil
}

// absolute starts a path from the working folder, which is the user's home until there is one.
func (s *stage) absolute(ctx context.Context, name string) (string, error) {
	dir := s.Cwd
	if path.IsAbs(name) {
		return path.Clean(name), nil
	} else if dir != "" {
		return path.Join(dir, name), nil
	}
	err := s.look(ctx, func(_ context.Context, v *view) error {
		user, _, err := v.owner(s.User)
		dir = user.Home
		return err
	})
	return path.Join(dir, name), err
}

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

// request makes the command of a RUN. A lone here-document is the script, and others are left to the shell.
func (s *stage) request(line instructions.ShellDependantCmdLine) *guestpb.StartRequest {
	req := &guestpb.StartRequest{User: s.User, Cwd: s.Cwd, Env: s.variables()}
	if len(line.Files) == 1 && parser.MustParseHeredoc(line.CmdLine[0]) != nil {
		script := line.Files[0].Data
		if line.Files[0].Chomp {
			script = parser.ChompHeredocContent(script)
		}
		line.CmdLine = []string{script}
		if strings.HasPrefix(script, "#!") {
			req.Script = script
			return req
		}
	} else if len(line.Files) > 0 {
		script := line.CmdLine[0]
		for _, file := range line.Files {
			script += "\n" + file.Data + file.Name
		}
		line.CmdLine = []string{script}
	}
	req.Argv = s.argv(line)
	return req
}

func (s *stage) run(ctx context.Context, c *instructions.RunCommand) error {
	if err := dockerfile.CheckMounts(c); err != nil {
		return err
	}
	mounts, err := s.mounts(ctx, c)
	if err != nil {
		return err
	}
	job := s.build.job
	req := s.request(c.ShellDependantCmdLine)
	if len(req.GetArgv()) == 0 && req.GetScript() == "" {
		return errdefs.New(errdefs.Invalid, "the command is empty").WithHint("give one")
	}
	offline := instructions.GetNetwork(c) == instructions.NetworkNone
	inputs := []any{"run", req.GetArgv(), req.GetScript(), req.GetUser(), req.GetCwd(), req.GetEnv(), offline}
	for _, mount := range mounts {
		inputs = append(inputs, mount)
	}
	return s.change(ctx, inputs, func(m *Machine) error {
		egress, env, err := job.Network(ctx, offline)
		if err == nil {
			_, err = m.client.Reconfigure(ctx, &runnerpb.ReconfigureRequest{Owner: m.owner, Egress: egress})
		}
		for name, value := range env {
			req.Env[name] = cmp.Or(req.GetEnv()[name], value)
		}
		if err != nil {
			return err
		}
		return m.withMounts(ctx, mounts, s.User, func() error { return m.Run(ctx, req, job.Log, job.Log) })
	})
}
