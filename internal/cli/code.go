package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

func (a *app) code() *cobra.Command {
	var req paddock.CodeRequest
	var env envFlags
	var shown display
	var file string
	cmd := a.command("code ID CODE|-", "Run Python, JavaScript, SQL or bash that keeps its state", 1, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
		surviveClosedPipes()
		shown.stdout = &drain{out: os.Stdout, hasResults: func() bool { return true }}
		interrupts := make(chan os.Signal, 1)
		signal.Notify(interrupts, os.Interrupt)
		cell, err := client.Sandbox(args[0]).StartCode(ctx, req)
		if err != nil {
			return err
		}
		go func() {
			<-interrupts
			signal.Stop(interrupts) // so that a second one ends this program
			_, _ = cell.Interrupt(ctx)
		}()
		var ended *paddock.CellInfo
		if a.json {
			if ended, err = cell.Wait(ctx); err == nil {
				err = a.print(ended)
			}
		} else if ended, err = cell.Follow(ctx, shown.show); err == nil {
			explainCell(ended)
		}
		if errors.Is(err, syscall.EPIPE) {
			return exitBrokenPipe
		}
		if err != nil {
			return err
		}
		return statusOf(ended)
	})
	cmd.Long = cmd.Short + ". Tables are printed as tables, and images are saved and named.\n" +
		"It exits with 1 if the cell fails, or as a bash cell does. 124 is a timeout, and 125 a failure of Paddock's own."
	cmd.Example = "  paddock code work 'import pandas as pd; df = pd.read_csv(\"sales.csv\"); df.head()'\n" +
		"  paddock code work 'df.plot()'\n  paddock code work --lang sql \"SELECT count(*) FROM 'sales.csv'\""
	cmd.Annotations = map[string]string{passesStatus: "yes"}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&req.Language, "lang", "", "python, javascript, typescript, sql, bash, or a Jupyter kernel's `name` (default python)")
	flags.StringVar(&req.Context, "context", "", "the context to run in, which is made if the `name` is new (default the language's own)")
	flags.Var(durationFlag(&req.Timeout), "timeout", "interrupt the cell after this long; its context keeps its state")
	flags.StringVarP(&file, "file", "f", "", "run this local `file`, in place of CODE")
	flags.StringVar(&shown.dir, "images", ".", "the `folder` to save images in")
	env.register(flags)
	cmd.PreRunE = func(_ *cobra.Command, args []string) (err error) {
		switch {
		case (len(args) == 2) == (file != ""):
			return usagef("give the code, or - for stdin, or --file")
		case file != "":
			req.Code, err = textfile.Read(file)
		case args[1] == "-":
			req.Code, err = textfile.ReadFrom(os.Stdin, "stdin")
		default:
			req.Code = args[1]
		}
		if err == nil {
			req.Env, err = env.resolve()
		}
		return localError("--file", err)
	}
	return cmd
}

func explainCell(cell *paddock.CellInfo) {
	if e := cell.Error; e != nil && e.Name != "ExitStatus" && e.Name != "KernelDied" {
		if e.Traceback != "" {
			fmt.Fprintln(os.Stderr, defused(e.Traceback))
		}
		if first, _, _ := strings.Cut(e.Message, "\n"); !strings.Contains(e.Traceback, first) || e.Traceback == "" {
			fmt.Fprintln(os.Stderr, defused(e.Name+": "+e.Message))
		}
	}
	if cell.Truncated {
		fmt.Fprintln(os.Stderr, "paddock: some output was left out; write large output to a file")
	}
	for line := range strings.Lines(cell.Notice) {
		fmt.Fprintln(os.Stderr, "paddock:", printable(strings.TrimSpace(line)))
	}
}

func statusOf(cell *paddock.CellInfo) error {
	switch {
	case cell.Error == nil:
		return nil
	case cell.TimedOut:
		return exitStatus(exitTimeout)
	case cell.Error.Name == "KernelUnavailable":
		return exitStatus(exitOwnFailure)
	case cell.ExitCode != nil:
		return exitStatus(*cell.ExitCode)
	}
	return exitStatus(exitFailure)
}

func (a *app) contexts() *cobra.Command {
	var req paddock.ContextRequest
	var env envFlags
	create := a.command("create ID", "Create a context and print its ID", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
		if req.Env, err = env.resolve(); err != nil {
			return err
		}
		c, err := client.Sandbox(args[0]).CreateContext(ctx, req)
		if err != nil {
			return err
		}
		return a.print(c, printable(c.ID))
	})
	create.Flags().StringVar(&req.Name, "name", "", "a name that works wherever its ID does")
	create.Flags().StringVar(&req.Language, "lang", "", "its `language`, as for paddock code (default python)")
	create.Flags().StringVarP(&req.User, "user", "u", "", "who to run as (default user)")
	create.Flags().StringVarP(&req.Cwd, "cwd", "w", "", "the `folder` to start in (default the user's home)")
	env.register(create.Flags())
	return group("context", "Manage the contexts in which cells keep their state", create,
		a.command("ls ID", "List a sandbox's contexts", 1, 1, func(ctx context.Context, client *paddock.Client, args []string) error {
			return printList(a, "ID NAME LANGUAGE STATE CELLS USER CREATED", func(c paddock.ContextInfo) []string {
				return []string{c.ID, c.Name, c.Language, c.State, fmt.Sprint(c.Cells), c.User, relative(&c.CreatedAt)}
			})(client.Sandbox(args[0]).ListContexts(ctx))
		}),
		a.command("restart ID CONTEXT", "End a context's cells and processes, and start it afresh", 2, 2, func(ctx context.Context, client *paddock.Client, args []string) error {
			c, err := client.Sandbox(args[0]).RestartContext(ctx, args[1])
			if err != nil {
				return err
			}
			return a.print(c)
		}),
		a.command("rm ID CONTEXT...", "Delete contexts, with their processes", 2, many, func(ctx context.Context, client *paddock.Client, args []string) (err error) {
			for _, ref := range args[1:] {
				err = errors.Join(err, client.Sandbox(args[0]).DeleteContext(ctx, ref))
			}
			return err
		}),
	)
}
