package clientcmd

import (
	"errors"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/cli/exit"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// createFlags describe a new sandbox, for create, run, mcp and batch run.
type createFlags struct {
	request paddock.CreateRequest

	// These values are converted, and added to request, by resolve.
	env     cmdline.EnvFlags
	labels  []string
	volumes []string
	idle    paddock.Duration
}

// register adds a flag for each field of paddock.CreateRequest. The value of --ephemeral defaults to ephemeral.
func (f *createFlags) register(flags *pflag.FlagSet, ephemeral bool) {
	req := &f.request
	flags.SortFlags = false
	flags.StringVar(&req.Name, "name", "", "a name that you can use in place of the sandbox's ID")
	flags.StringVar(&req.Template, "template", "", "the template to start from (default base)")
	flags.StringVar(&req.From, "from", "",
		"start from this `SNAPSHOT`, keeping its resources and environment but not its network rules or secrets")
	flags.BoolVar(&req.FilesOnly, "files-only", false, "with --from, restore only the files, not memory and processes")
	flags.StringVar(&req.Isolation, "isolation", "",
		"the `kind` of isolation: gvisor, or microvm for a virtual machine with its own kernel (default gvisor)")

	flags.Float64Var(&req.CPUs, "cpus", 0, "number of CPUs, which may be a fraction (default 2)")
	flags.Var(cmdline.Size(&req.Memory), "memory", "memory limit, such as 512m or 1.5GiB (default 1g)")
	flags.Var(cmdline.Size(&req.Disk), "disk", "disk space for new and changed files (default 10g)")
	flags.IntVar(&req.Processes, "processes", 0, "maximum number of processes and threads (default 1024)")
	flags.IntVar(&req.MaxBackground, "max-background", 0, "maximum number of running background commands (default 32)")

	flags.Var(cmdline.Duration(&req.TTL), "ttl", "the sandbox's lifetime, such as 90s or 2d (default none)")
	flags.StringVar(&req.OnExpire, "on-expire", "", "what to do when the lifetime ends: pause or delete (default pause)")
	flags.Var(cmdline.Duration(&f.idle), "idle",
		"pause the sandbox after it is idle for this long; 0 is never (default 10m)")
	flags.BoolVar(&req.Ephemeral, "ephemeral", ephemeral,
		"delete the sandbox instead of pausing it, and take no automatic snapshots")

	f.env.Register(flags)
	flags.StringArrayVarP(&f.labels, "label", "l", nil, "add a label, as `KEY=VALUE`")
	flags.StringArrayVar(&req.Allow, "allow", nil,
		"allow traffic that matches this `RULE`, such as pypi or example.com; see paddock net --help")
	flags.StringArrayVar(&req.Deny, "deny", nil, "block traffic that matches this `RULE`, even if it is allowed")
	flags.StringArrayVar(&req.Secrets, "secret", nil, "grant a secret and allow the hosts in its scope, as `[VAR=]NAME`")
	flags.StringArrayVar(&f.volumes, "volume", nil, "mount a volume, as `NAME:/PATH[:ro]`")
	flags.StringVar(&req.Git, "git", "", "clone the repository at this HTTPS `URL` into the home directory")
	flags.StringVar(&req.Ref, "ref", "", "with --git, the branch, tag or commit to check out")

	registerAgentFlags(flags, &req.AgentSettings,
		"add a coding agent, with its model's secret and hosts: a `name` from paddock agent harnesses, or acp:COMMAND")
	registerBudgetFlags(flags, &req.Budget)
}

// nonZeroFlags may not be given as 0. The API takes zero to mean the default, which is not what --memory 0 asks for.
var nonZeroFlags = []string{
	"cpus", "memory", "disk", "processes", "max-background", "max-connections", "max-names", "max-bandwidth",
}

// resolve validates the flags and completes the request. It is meant for PreRunE.
func (f *createFlags) resolve(cmd *cobra.Command, _ []string) error {
	for _, name := range nonZeroFlags {
		if flag := cmd.Flag(name); flag.Changed && flag.Value.String() == flag.DefValue {
			return exit.Usagef("--%s cannot be 0; leave the flag out to get the default", name)
		}
	}

	for _, arg := range f.volumes {
		mount, err := parseMount(arg)
		if err != nil {
			return err
		}
		f.request.Volumes = append(f.request.Volumes, mount)
	}
	f.request.Idle = cmdline.IfSet(cmd.Flags(), "idle", f.idle)

	var err error
	f.request.Env, err = f.env.Resolve()
	if err != nil {
		return err
	}
	f.request.Labels, err = cmdline.ParseLabels(f.labels)
	return err
}

// parseMount reads a value of --volume.
func parseMount(arg string) (paddock.Mount, error) {
	rest, readOnly := strings.CutSuffix(strings.TrimSuffix(arg, ":rw"), ":ro")
	name, path, _ := strings.Cut(rest, ":")
	if name == "" || strings.Contains(name, "/") || !strings.HasPrefix(path, "/") || strings.Contains(path, ":") {
		return paddock.Mount{}, exit.Usagef(
			"--volume %q is not NAME:/PATH or NAME:/PATH:ro, where NAME is a volume; host directories cannot be mounted", arg)
	}
	return paddock.Mount{Volume: name, Path: path, ReadOnly: readOnly}, nil
}

// registerAgentFlags adds the flags that choose a coding agent. The help for --harness differs between commands.
func registerAgentFlags(flags *pflag.FlagSet, agent *paddock.AgentSettings, harnessHelp string) {
	flags.StringVar(&agent.Harness, "harness", "", harnessHelp)
	flags.StringVar(&agent.Model, "model", "",
		"the `model` for the agent, such as claude-sonnet-4-5 or openai/gpt-5 (default the harness's)")
	flags.StringVar(&agent.BaseURL, "base-url", "", "the `URL` of the model's API (default its provider's)")
	flags.Func("mcp", "give the agent an MCP server, as `NAME=URL` or NAME=COMMAND", func(text string) error {
		name, target, _ := strings.Cut(text, "=")
		switch {
		case target == "":
			return errors.New("write it like docs=https://example.com/mcp or 'db=python3 server.py'")
		case isWebURL(target):
			agent.MCPServers = append(agent.MCPServers, paddock.MCPServer{Name: name, URL: target})
		default:
			agent.MCPServers = append(agent.MCPServers, paddock.MCPServer{Name: name, Command: target})
		}
		return nil
	})
}

func isWebURL(text string) bool {
	return strings.HasPrefix(text, "http://") || strings.HasPrefix(text, "https://")
}

// registerBudgetFlags adds the flags that limit a sandbox's outbound traffic.
func registerBudgetFlags(flags *pflag.FlagSet, budget *paddock.Budget) {
	flags.IntVar(&budget.MaxConnections, "max-connections", 0, "maximum open outbound connections (default the server's)")
	flags.IntVar(&budget.MaxNames, "max-names", 0, "maximum distinct host names to look up (default the server's)")
	flags.Var(cmdline.Size(&budget.MaxBandwidth), "max-bandwidth",
		"maximum bytes per second, such as 10m (default the server's)")
}
