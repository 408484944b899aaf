package builder

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
)

// run executes a RUN instruction.
func (s *stage) run(ctx context.Context, c *instructions.RunCommand) error {
	if err := dockerfile.ValidateMounts(c); err != nil {
		return err
	}
	mounts, err := s.mountsOf(ctx, c)
	if err != nil {
		return err
	}
	secrets, err := s.secretsOf(ctx, c)
	if err != nil {
		return err
	}
	mounts = append(mounts, secrets.files...)
	sortMounts(mounts)

	req := s.startRequest(c.ShellDependantCmdLine)
	if len(req.GetArgv()) == 0 && req.GetScript() == "" {
		return errdefs.New(errdefs.Invalid, "the command is empty").WithHint("write a command after RUN")
	}
	offline := instructions.GetNetwork(c) == instructions.NetworkNone

	inputs := []any{"run", req.GetArgv(), req.GetScript(), req.GetUser(), req.GetCwd(), req.GetEnv(), offline}
	for _, m := range mounts {
		inputs = append(inputs, m)
	}
	for _, name := range slices.Sorted(maps.Keys(secrets.env)) {
		inputs = append(inputs, "a secret in "+name)
	}
	return s.runStep(ctx, inputs, func(box *Sandbox) error {
		maps.Copy(req.GetEnv(), secrets.env)
		if err := s.configureNetwork(ctx, box, req, offline); err != nil {
			return err
		}
		// After a failure the mounts stay attached, since the sandbox is then removed.
		if err := s.attachMounts(ctx, box, mounts); err != nil {
			return err
		}
		if err := box.Run(ctx, req, s.build.job.Log, s.build.job.Log); err != nil {
			return err
		}
		if len(mounts) == 0 {
			return nil
		}
		return box.detachMounts(ctx)
	})
}

// configureNetwork gives the gateway the build's current rules and secrets, and adds their variables to req. Those
// variables are no part of the cache key, and the stage's own variables take precedence.
func (s *stage) configureNetwork(ctx context.Context, box *Sandbox, req *guestpb.StartRequest, offline bool) error {
	egress, env, err := s.build.job.Network(ctx, offline)
	if err != nil {
		return err
	}
	if _, err := box.client.Reconfigure(ctx, &runnerpb.ReconfigureRequest{Owner: box.owner, Egress: egress}); err != nil {
		return fmt.Errorf("configure the step's network: %w", err)
	}
	for name, value := range env {
		req.Env[name] = cmp.Or(req.GetEnv()[name], value)
	}
	return nil
}

// startRequest returns the command of a RUN. A here-document that stands alone is the script itself, and may start with
// #!. Here-documents that belong to a command are left for the shell to read.
func (s *stage) startRequest(line instructions.ShellDependantCmdLine) *guestpb.StartRequest {
	req := &guestpb.StartRequest{User: s.User, Cwd: s.Cwd, Env: s.variables()}
	if len(line.Files) == 0 {
		req.Argv = s.argv(line)
		return req
	}

	script := line.CmdLine[0]
	if len(line.Files) == 1 && parser.MustParseHeredoc(script) != nil {
		script = line.Files[0].Data
		if line.Files[0].Chomp {
			script = parser.ChompHeredocContent(script)
		}
		if strings.HasPrefix(script, "#!") {
			req.Script = script
			return req
		}
	} else {
		for _, heredoc := range line.Files {
			script += "\n" + heredoc.Data + heredoc.Name
		}
	}
	line.CmdLine = []string{script}
	req.Argv = s.argv(line)
	return req
}
