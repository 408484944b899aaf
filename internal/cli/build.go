package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"

	"github.com/spf13/cobra"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) build() *cobra.Command {
	var s source
	var env, args envFlags
	r := &s.request
	cmd := a.command("build NAME[:TAG] [PATH]", "Build a template, and print its name and digest", 1, 2, func(ctx context.Context, client *paddock.Client, _ []string) error {
		if err := s.upload(ctx, client); err != nil {
			return err
		}
		return a.runBuild(ctx, client, *r)
	})
	cmd.Long = cmd.Short + ".\n\nPATH, by default the current folder, is a folder with a Dockerfile or a devcontainer.json, one of those files,\n" +
		"an OCI layout, or an image's tar archive. A template.json beside a Dockerfile gives defaults for these flags.\n" +
		"Steps run in sandboxes, which may reach the package registries and what --allow adds."
	cmd.Example = "  paddock template build app .\n  paddock template build py --image python:3.13-slim\n  paddock template build ready --sandbox work"
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVarP(&s.file, "file", "f", "", "the Dockerfile, or - for stdin (default Dockerfile in PATH)")
	flags.StringVar(&r.Image, "image", "", "build from this template, or this `image` in a registry")
	flags.StringVar(&r.Sandbox, "sandbox", "", "build from the files of this sandbox, by `ID` or name")
	flags.StringVar(&r.Target, "target", "", "the `stage` to build (default the last)")
	flags.StringArrayVar(&args.assignments, "build-arg", nil, "set an ARG, as `K=V`, or K alone to pass on yours")
	flags.StringArrayVarP(&r.Tags, "tag", "t", nil, "give it this `tag` too")
	flags.BoolVar(&r.NoCache, "no-cache", false, "run every step again")
	flags.StringArrayVar(&r.Allow, "allow", nil, "let its steps reach this `RULE` too")
	flags.StringArrayVar(&r.Deny, "deny", nil, "keep its steps from this `RULE`")
	flags.StringArrayVar(&r.Secrets, "secret", nil, "grant its steps a secret, as `[VAR=]NAME`")
	flags.BoolVar(&r.Offline, "offline", false, "keep its steps from the package registries")
	flags.Var(sizeFlag(&r.BuildMemory), "build-memory", "the memory of its steps (default 4g)")
	flags.StringVar(&r.Start, "start", "", "a `script` that is already running in every new sandbox")
	flags.StringVar(&r.Ready, "ready", "", "a `script` that succeeds once that is ready")
	flags.BoolVar(&r.UseCmd, "use-cmd", false, "start the image's ENTRYPOINT and CMD, and wait for its HEALTHCHECK")
	flags.StringVarP(&r.User, "user", "u", "", "who its sandboxes' commands run as")
	flags.StringVarP(&r.Cwd, "cwd", "w", "", "the `folder` that they run in")
	env.register(flags)
	flags.Float64Var(&r.CPUs, "cpus", 0, "its sandboxes' default CPUs")
	flags.Var(sizeFlag(&r.Memory), "memory", "their default memory")
	flags.Var(sizeFlag(&r.Disk), "disk", "their default disk")
	flags.StringVar(&r.Description, "description", "", "what it is for")
	cmd.PreRunE = func(_ *cobra.Command, given []string) (err error) {
		r.Name = given[0]
		if r.Env, err = env.resolve(); err != nil {
			return err
		} else if r.Args, err = args.resolve(); err != nil {
			return err
		}
		return localError("template build", s.find(append(given, "")[1]))
	}
	return cmd
}

// runBuild shows a build's log, and cancels it at Ctrl-C.
func (a *app) runBuild(ctx context.Context, client *paddock.Client, req paddock.BuildRequest) error {
	interrupts := make(chan os.Signal, 1)
	signal.Notify(interrupts, os.Interrupt)
	build, err := client.StartBuild(ctx, req)
	if err != nil {
		return err
	}
	go func(id string) {
		<-interrupts
		signal.Stop(interrupts) // so that a second one ends this program
		_, _ = client.CancelBuild(ctx, id)
	}(build.ID)
	if build, err = client.FollowBuild(ctx, build.ID, os.Stderr); err != nil {
		return err
	} else if build.Error != nil {
		return build.Error
	}
	name, _, _ := strings.Cut(build.Template, ":")
	return a.print(build, fmt.Sprintf("%s@%s", name, build.Digest))
}
