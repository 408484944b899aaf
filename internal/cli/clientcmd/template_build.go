package clientcmd

import (
	"context"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/buildsource"
	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type buildFlags struct {
	request   paddock.BuildRequest
	file      string
	buildArgs []string
	env       cmdline.EnvFlags

	// source is what resolve has found on this machine.
	source *buildsource.Source
}

func newTemplateBuildCommand(out *output.Printer) *cobra.Command {
	var options buildFlags
	cmd := &cobra.Command{
		Use:   "build NAME[:TAG] [PATH]",
		Short: "Build a template, and print its name and digest",
		Long: `Build a template, and print its name and digest.

PATH defaults to the current directory, and may be:
  - a Dockerfile or devcontainer.json, or a directory that has one
  - an image's tar archive, or an OCI layout directory

A template.json beside the Dockerfile gives defaults for these flags. Each build step runs in a sandbox,
which can reach the package registries and whatever --allow adds.`,
		Example: `  paddock template build app .
  paddock template build py --image python:3.13-slim
  paddock template build ready --sandbox work`,
		Args:    cmdline.Between(1, 2),
		PreRunE: options.resolve,
		RunE: withClient(func(ctx context.Context, client *paddock.Client, _ []string) error {
			req, err := options.source.Upload(ctx, client)
			if err != nil {
				return err
			}
			return runBuild(ctx, client, out, *req)
		}),
	}
	options.register(cmd.Flags())
	return cmd
}

func (f *buildFlags) register(flags *pflag.FlagSet) {
	req := &f.request
	flags.SortFlags = false
	flags.StringVarP(&f.file, "file", "f", "", "the Dockerfile, or - for stdin (default Dockerfile in PATH)")
	flags.StringVar(&req.Image, "image", "", "build from this `image` in a registry, or from another template")
	flags.StringVar(&req.Sandbox, "sandbox", "", "build from the files of the sandbox with this `ID` or name")
	flags.StringVar(&req.Target, "target", "", "the Dockerfile `stage` to build (default the last)")
	flags.StringArrayVar(&f.buildArgs, "build-arg", nil,
		"set a Dockerfile ARG, as `KEY=VALUE`; KEY alone copies your environment variable")
	flags.StringArrayVarP(&req.Tags, "tag", "t", nil, "give the template this additional `tag`")
	flags.BoolVar(&req.NoCache, "no-cache", false, "run every step, even if its result is cached")

	flags.StringArrayVar(&req.Allow, "allow", nil, "also allow the build's traffic that matches this `RULE`")
	flags.StringArrayVar(&req.Deny, "deny", nil, "block the build's traffic that matches this `RULE`")
	flags.StringArrayVar(&req.Secrets, "secret", nil, "grant a secret to the build, as `[VAR=]NAME`")
	flags.BoolVar(&req.Offline, "offline", false, "do not let the build reach the package registries")
	flags.Var(cmdline.Size(&req.BuildMemory), "build-memory", "memory limit for each build step (default 4g)")

	flags.StringVar(&req.Start, "start", "", "a `script`, such as a server, that is already running in every new sandbox")
	flags.StringVar(&req.Ready, "ready", "", "a `script` that succeeds once the --start script is ready")
	flags.BoolVar(&req.UseCmd, "use-cmd", false, "start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK")
	flags.StringVarP(&req.User, "user", "u", "", "the default user for commands in the template's sandboxes")
	flags.StringVarP(&req.Cwd, "cwd", "w", "", "the default working `directory` for those commands")
	f.env.Register(flags)
	flags.Float64Var(&req.CPUs, "cpus", 0, "default number of CPUs for the template's sandboxes")
	flags.Var(cmdline.Size(&req.Memory), "memory", "default memory limit for the template's sandboxes")
	flags.Var(cmdline.Size(&req.Disk), "disk", "default disk space for the template's sandboxes")
	flags.StringVar(&req.Description, "description", "", "a description, which paddock template ls shows")
}

func (f *buildFlags) resolve(_ *cobra.Command, args []string) error {
	f.request.Name = args[0]

	var err error
	f.request.Env, err = f.env.Resolve()
	if err != nil {
		return err
	}
	f.request.Args, err = cmdline.ParseAssignments("--build-arg", f.buildArgs)
	if err != nil {
		return err
	}
	f.source, err = buildsource.Find(f.request, cmdline.ArgOr(args, 1, ""), f.file)
	return cmdline.LocalPathError("template build", err)
}

// runBuild starts a build, and prints its log on stderr and its result on stdout. Ctrl-C cancels the build.
func runBuild(ctx context.Context, client *paddock.Client, out *output.Printer, req paddock.BuildRequest) error {
	interrupts := catchInterrupts()
	started, err := client.StartBuild(ctx, req)
	if err != nil {
		return err
	}
	onInterrupt(interrupts, func() { _, _ = client.CancelBuild(ctx, started.ID) })

	build, err := followBuild(ctx, client, started.ID, os.Stderr)
	if err != nil {
		return err
	}
	name, _, _ := strings.Cut(build.Template, ":")
	return out.Result(build, name+"@"+build.Digest)
}

// followBuild writes a build's log to w until the build finishes. If the build failed, it returns the build's error.
func followBuild(ctx context.Context, client *paddock.Client, buildID string, w io.Writer) (*paddock.Build, error) {
	build, err := client.FollowBuild(ctx, buildID, w)
	if err != nil {
		return nil, err
	}
	if build.Error != nil {
		return nil, build.Error
	}
	return build, nil
}
