package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// createFlags describe a new sandbox, for create and run.
type createFlags struct {
	request paddock.CreateRequest
	env     envFlags
	labels  []string
	volumes []string
	idle    paddock.Duration
}

func (c *createFlags) register(flags *pflag.FlagSet, ephemeral bool) {
	r := &c.request
	flags.SortFlags = false
	flags.StringVar(&r.Name, "name", "", "a name that works wherever the ID does")
	flags.StringVar(&r.Template, "template", "", "what to start from (default base)")
	flags.StringVar(&r.From, "from", "", "start from this `SNAPSHOT`, with its size and variables but none of its rules or secrets")
	flags.BoolVar(&r.FilesOnly, "files-only", false, "leave out that snapshot's memory and processes")
	flags.StringVar(&r.Isolation, "isolation", "", "the `kind` of wall: gvisor, or microvm for a kernel of its own (default gvisor)")
	flags.Float64Var(&r.CPUs, "cpus", 0, "CPUs, which may be a fraction (default 2)")
	flags.Var(sizeFlag(&r.Memory), "memory", "memory, as in 512m or 1.5GiB (default 1g)")
	flags.Var(sizeFlag(&r.Disk), "disk", "room for new files (default 10g)")
	flags.IntVar(&r.Processes, "processes", 0, "the most processes and threads (default 1024)")
	flags.IntVar(&r.MaxBackground, "max-background", 0, "the most background commands at once (default 32)")
	flags.Var(durationFlag(&r.TTL), "ttl", "the lifetime, as in 90s or 2d (default none)")
	flags.StringVar(&r.OnExpire, "on-expire", "", "pause or delete, at the end of the lifetime (default pause)")
	flags.Var(durationFlag(&c.idle), "idle", "pause it after this long with nothing to do; 0 is never (default 10m)")
	flags.BoolVar(&r.Ephemeral, "ephemeral", ephemeral, "take no rolling snapshots, and delete it where another would pause")
	c.env.register(flags)
	flags.StringArrayVarP(&c.labels, "label", "l", nil, "add a label, as `K=V`")
	flags.StringArrayVar(&r.Allow, "allow", nil, "let it reach this `RULE`, such as pypi or example.com; see paddock net --help")
	flags.StringArrayVar(&r.Deny, "deny", nil, "keep it from this `RULE`, whatever is allowed")
	flags.StringArrayVar(&r.Secrets, "secret", nil, "grant a secret and allow its scope, as `[VAR=]NAME`")
	flags.StringArrayVar(&c.volumes, "volume", nil, "mount a volume, as `NAME:/PATH[:ro]`")
	flags.StringVar(&r.Git, "git", "", "clone this HTTPS `URL` into the home first")
	flags.StringVar(&r.Ref, "ref", "", "the branch, tag or commit to check out")
	registerAgent(flags, &r.AgentSettings, "add this coding agent, with its model's secret and hosts: a `name` from paddock agent harnesses, or acp:COMMAND")
	registerBudget(flags, &r.Budget)
}

// resolve finds what is wrong with the flags, before any server is started.
func (c *createFlags) resolve(cmd *cobra.Command, _ []string) (err error) {
	// The API takes zero for "the default", which is not what --memory 0 asks for.
	for _, name := range []string{"cpus", "memory", "disk", "processes", "max-background", "max-connections", "max-names", "max-bandwidth"} {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == flag.DefValue {
			return usagef("--%s cannot be 0; leave it out for the default", name)
		}
	}
	for _, arg := range c.volumes {
		m, err := parseMount(arg)
		if err != nil {
			return err
		}
		c.request.Volumes = append(c.request.Volumes, m)
	}
	c.request.Idle = ifGiven(cmd, "idle", c.idle)
	if c.request.Env, err = c.env.resolve(); err != nil {
		return err
	}
	c.request.Labels, err = parseLabels(c.labels)
	return err
}

func (c *createFlags) create(ctx context.Context, client *paddock.Client) (*paddock.Sandbox, error) {
	if r := c.request; r.From == "" {
		name := cmp.Or(r.Template, image.Default)
		if r.Harness+r.Model+r.BaseURL != "" && !strings.HasPrefix(r.Harness, sandbox.CommandHarnessPrefix) {
			name = image.With(name, r.Harness)
		}
		defer showBuild(ctx, client, name)()
	}
	return client.Create(ctx, c.request)
}

func (a *app) create() *cobra.Command {
	var flags createFlags
	cmd := a.command("create", "Create a sandbox and print its ID", 0, 0, func(ctx context.Context, client *paddock.Client, _ []string) error {
		ctx, stop := interruptible(ctx)
		defer stop()
		surviveClosedPipes()
		began := time.Now()
		box, err := flags.create(ctx, client)
		if err != nil {
			return err
		}
		if !box.Created && !a.json {
			fmt.Fprintf(os.Stderr, "A sandbox is already named %q, so no new one was made.\n", box.Name)
		}
		a.tellLoss(&box.SandboxInfo, began)
		if !box.Created {
			return a.print(box.SandboxInfo, box.ID)
		}
		return a.handOver(ctx, box.SandboxInfo, box)
	})
	cmd.Long = cmd.Short + ". If a sandbox with the same settings has the name, its ID is printed."
	cmd.Example = "  paddock create --name work --memory 2g --ttl 8h --label project=search"
	cmd.PreRunE = flags.resolve
	flags.register(cmd.Flags(), false)
	return cmd
}

// cleanupTimeout bounds a call that tidies up after a command, since no signal ends that call.
const cleanupTimeout = 10 * time.Second

// handOver prints the IDs of new sandboxes, or value with --json. If a signal has come or the IDs cannot be
// printed, nobody would know of the sandboxes, so they are deleted.
func (a *app) handOver(ctx context.Context, value any, boxes ...*paddock.Sandbox) error {
	ids := make([]string, len(boxes))
	for i, box := range boxes {
		ids[i] = box.ID
	}
	err := context.Cause(ctx)
	if err == nil {
		// In one write, so that a reader who takes only the first line does not make the rest fail.
		err = a.print(value, strings.Join(ids, "\n"))
	}
	if err == nil {
		return nil
	}
	for _, box := range boxes {
		a.discard(ctx, box)
	}
	if readerGone(err) {
		return exitBrokenPipe
	}
	return err
}

// discard deletes a sandbox even if ctx has ended.
func (a *app) discard(ctx context.Context, box *paddock.Sandbox) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if err := box.Delete(ctx); err != nil {
		a.complain(fmt.Errorf("cannot delete %s: %w; remove it with `paddock rm %[1]s`", box.ID, err))
	}
}
