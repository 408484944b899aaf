package tools

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/paddock-run/paddock/internal/model/apikey"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// allTools is the catalog. The names of the tools and of their arguments are public, and must never change.
var allTools = []tool{
	define("run_code", runsCode, apikey.Exec, (*call).runCode,
		"Run code in a Linux sandbox as a notebook cell. Variables and imports persist between calls. "+
			"Returns the printed output and the value of the last expression. "+
			"Charts are returned as images, and data frames as tables. "+
			"SQL runs in DuckDB, which can query CSV, Parquet, JSON and Excel files by path, "+
			"and Python's data frames by name."),
	define("run_command", runsCode, apikey.Exec, (*call).runCommand,
		"Run a bash script in the sandbox, and return its output and exit code. "+
			"Each call starts a new shell with empty stdin, so cd and export do not persist. "+
			"Run servers and long jobs in the background."),
	define("read_output", readsOnly, apikey.Read, (*call).readOutput,
		"Show the status and output of an earlier command or cell. "+
			"Use this to check on or wait for a background command, or to read output that was truncated."),
	define("read_file", readsOnly, apikey.Read, (*call).readFile,
		"Read a text file, or view a PNG or JPEG image, in the sandbox. A long file is returned one part at a time."),
	define("write_file", overwrites, apikey.Exec, (*call).writeFile,
		"Create or overwrite a text file in the sandbox. Missing parent directories are created."),
	define("edit_file", overwrites, apikey.Exec, (*call).editFile,
		"Replace an exact piece of text in a file in the sandbox. "+
			"The rest of the file is unchanged, including its line endings."),
	define("list_files", readsOnly, apikey.Read, (*call).listFiles,
		"List a directory in the sandbox, with the size of each file."),
	define("list_changes", readsOnly, apikey.Read, (*call).listChanges,
		"List the files that were added (A), modified (M) or deleted (D) since the sandbox was created, "+
			"or since a snapshot, or in one step."),
	define("list_steps", readsOnly, apikey.Read, (*call).listSteps,
		"List the latest commands, cells and file edits that changed files, newest first, with their IDs for undo."),
	define("undo", overwrites, apikey.Exec, (*call).undo,
		"Take back the changes to files of one command, cell or file edit, by default the last one. "+
			"It needs no snapshot. Processes, variables and later work stay. "+
			"If later work touched the same files, it names them and changes nothing."),
	define("snapshot", adds, apikey.Manage, (*call).snapshot,
		"Save the sandbox's files, variables and running processes, so that rewind can restore them. "+
			"Take a snapshot before a risky step."),
	define("rewind", overwrites, apikey.Manage, (*call).rewind,
		"Restore the sandbox's files, variables and processes from a snapshot. "+
			"Requests that were sent to other hosts are not undone."),
	define("fork", overwrites, apikey.Manage, (*call).fork,
		"Make running copies of the sandbox, with its files, variables and processes, to try alternatives in parallel. "+
			"To work in a fork, pass its ID as `sandbox` to any tool. "+
			"To keep a fork's state, take a snapshot of the fork and rewind the main sandbox to that snapshot. "+
			"This tool also deletes forks."),
	define("expose_port", adds, apikey.Exec, (*call).exposePort,
		"Get a private URL at which the user can open a web server that is running in the sandbox."),
}

type tool struct {
	paddock.Tool

	// scope is what the caller's API key needs.
	scope apikey.Scope
	run   func(context.Context, *call, json.RawMessage) error
}

// effect is the most that a tool can do. Clients use it to decide when to ask their user for confirmation.
type effect int

const (
	readsOnly effect = iota
	adds
	overwrites
	runsCode
)

// sandboxArg is embedded in the arguments of every tool.
type sandboxArg struct {
	Sandbox string `json:"sandbox,omitempty" doc:"The ID of a fork to work in. Omit it for the main sandbox."`
}

func (a sandboxArg) sandboxRef() string { return a.Sandbox }

// define builds a tool from the method that runs it. The tool's schema comes from the tags of the method's Args.
func define[Args interface{ sandboxRef() string }](
	name string, effect effect, scope apikey.Scope, method func(*call, context.Context, Args) error, description string,
) tool {
	params := parametersOf(reflect.TypeFor[Args]())
	run := func(ctx context.Context, c *call, raw json.RawMessage) error {
		var args Args
		if err := params.decode(raw, reflect.ValueOf(&args).Elem()); err != nil {
			return err
		}
		box, err := c.findSandbox(ctx, args.sandboxRef())
		if err != nil {
			return err
		}
		c.box = box
		return method(c, ctx, args)
	}

	return tool{
		Tool: paddock.Tool{
			Name:        name,
			Description: description,
			InputSchema: params.schema(),
			ReadOnly:    effect == readsOnly,
			Destructive: effect >= overwrites,
			OpenWorld:   effect == runsCode,
		},
		scope: scope,
		run:   run,
	}
}
