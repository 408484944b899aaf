package cli

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/host/cgroup"
	"github.com/paddock-run/paddock/internal/ops/doctor"
	"github.com/paddock-run/paddock/internal/server"
	"github.com/paddock-run/paddock/internal/sys/pidfd"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) serve() *cobra.Command {
	s := newSettings()
	cmd := localCommand("serve", "Run the server in the foreground", 0, 0, func(ctx context.Context, _ []string) error {
		config, err := s.resolve()
		if err != nil {
			return err
		}
		config.Version = a.version
		rotateServerLog(config.Home)
		cgroup.Delegate(ctx)
		ctx, stop := signal.NotifyContext(ctx, endingSignals...)
		defer stop()
		return server.Run(ctx, config)
	})
	cmd.Long = cmd.Short + ". Stopping it leaves the sandboxes running, and the next server takes them over.\n" +
		"Every flag is also a variable, as in PADDOCK_POOL_SIZE, and a key in the YAML file, as in pool-size."
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(s.flags)
	return cmd
}

func (a *app) env() *cobra.Command {
	cmd := a.command("env", "Print the variables that point a client at the server", 0, 0, func(_ context.Context, client *paddock.Client, _ []string) error {
		endpoint := client.Endpoint()
		variables := map[string]string{}
		var lines []string
		_, address, _ := strings.Cut(endpoint.URL, "://")
		for _, v := range [][2]string{
			{"PADDOCK_URL", endpoint.URL}, {"PADDOCK_API_KEY", endpoint.APIKey},
			{"E2B_API_KEY", strings.Replace(endpoint.APIKey, "pdk_", "e2b_", 1)},
			{"E2B_API_URL", endpoint.URL}, {"E2B_SANDBOX_URL", endpoint.URL}, {"E2B_VOLUME_API_URL", endpoint.URL},
			{"E2B_DOMAIN", address}, // so that a call which goes by no URL still does not take the key to E2B
		} {
			variables[v[0]] = v[1]
			lines = append(lines, "export "+v[0]+"="+shellQuote(v[1]))
		}
		return a.print(variables, lines...)
	})
	cmd.Example = `  eval "$(paddock env)"`
	return cmd
}

func shellQuote(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}

func (a *app) shutdown() *cobra.Command {
	var force bool
	cmd := localCommand("shutdown", "Pause this machine's sandboxes, and end its server", 0, 0, func(ctx context.Context, _ []string) error {
		home, err := paddock.DefaultHome()
		if err != nil {
			return err
		}
		// Runners outlive a server that was killed, and it takes a new one to end them.
		if runners, _ := os.ReadDir(filepath.Join(home, "runners")); len(runners) == 0 && server.PID(home) == 0 {
			return a.print(paddock.ShutdownResult{})
		}
		client, err := connectHome(ctx, home)
		if err != nil {
			return err
		}
		process, err := pidfd.Open(server.PID(home))
		if err != nil {
			return fmt.Errorf("cannot see the server's process: %w; run this where the server runs", err)
		}
		shutdown := client.Shutdown
		if force {
			shutdown = client.ForceShutdown
		}
		result, err := shutdown(ctx)
		if err != nil {
			return err
		}
		select {
		case <-process.Done():
			return a.print(result)
		case <-time.After(time.Minute):
			return fmt.Errorf("the server has not ended; see %s", filepath.Join(home, serverLog))
		}
	})
	cmd.Long = cmd.Short + ". Ephemeral ones are deleted.\nTo restart the server and leave them running, send it SIGTERM instead."
	cmd.Flags().BoolVar(&force, "force", false, "save nothing: each sandbox will go back to its newest snapshot")
	return cmd
}

func (a *app) doctor() *cobra.Command {
	return localCommand("doctor", "Check this machine, and print a fix for each problem", 0, 0, func(ctx context.Context, _ []string) error {
		config, err := newSettings().resolve()
		if err != nil {
			return err
		}
		config.Version = a.version
		slog.SetLogLoggerLevel(slog.LevelError)
		findings := doctor.Examine(ctx, config)
		var lines []string
		var status error
		for _, f := range findings {
			lines = append(lines, fmt.Sprintf("%-4s  %-10s  %s", f.Status, f.Check, strings.ReplaceAll(f.Detail, "\n", "\n"+strings.Repeat(" ", 18))))
			if f.Fix != "" {
				lines = append(lines, fmt.Sprintf("%18sfix: %s", "", f.Fix))
			}
			if f.Status == doctor.Fail {
				status = exitStatus(exitFailure)
			}
		}
		return cmp.Or(a.print(findings, lines...), status)
	})
}

func (a *app) showVersion() *cobra.Command {
	return localCommand("version", "Print the version", 0, 0, func(context.Context, []string) error {
		return a.print(map[string]string{"version": a.version, "go": runtime.Version(), "arch": runtime.GOARCH}, "paddock "+a.version)
	})
}
