package tools

import (
	"context"
	"encoding/json"
	"reflect"

	"github.com/paddock-run/paddock/internal/model/apikey"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

type tool struct {
	paddock.Tool

	scope apikey.Scope
	run   func(context.Context, *call, json.RawMessage) error
}

// reach is the most that a tool can do.
type reach int

const (
	reads reach = iota
	adds
	overwrites
	runs
)

// The names of the tools and of their arguments are public: add, but never rename.
var catalogue = []tool{
	define("run_code", runs, apikey.Exec, (*call).runCode,
		"Run code in a Linux sandbox, as a notebook cell: variables and imports last from call to call. "+
			"Returns what it prints and the value of its last expression. Charts come back as images, and data frames as tables. "+
			"SQL is DuckDB, which reads CSV, Parquet and JSON files by path."),
	define("run_command", runs, apikey.Exec, (*call).runCommand,
		"Run a bash script in the sandbox, and return its output and exit code. Each call is a new shell with empty stdin, so cd and export do not last. "+
			"Run servers and long jobs in the background."),
	define("read_output", reads, apikey.Read, (*call).readOutput,
		"Show the state and output of an earlier command or cell. Use it to check on or wait for a background command, and to read output that was cut."),
	define("read_file", reads, apikey.Read, (*call).readFile,
		"Read a text file in the sandbox, or look at a PNG or JPEG image. A long file comes a part at a time."),
	define("write_file", overwrites, apikey.Exec, (*call).writeFile,
		"Create or replace a text file in the sandbox. Missing folders are made."),
	define("edit_file", overwrites, apikey.Exec, (*call).editFile,
		"Replace one exact piece of text in a file in the sandbox. All else stays as it is, line endings included."),
	define("list_files", reads, apikey.Read, (*call).listFiles,
		"List a folder in the sandbox, with the sizes of its files."),
	define("list_changes", reads, apikey.Read, (*call).listChanges,
		"List the files that have been added (A), modified (M) or deleted (D) since the sandbox began, or since a snapshot."),
	define("snapshot", adds, apikey.Manage, (*call).snapshot,
		"Save the sandbox's files, variables and running processes, so that rewind can bring them back. Take one before a risky step."),
	define("rewind", overwrites, apikey.Manage, (*call).rewind,
		"Put the sandbox's files, variables and processes back as they were at a snapshot. Requests that went to other hosts are not undone."),
	define("fork", overwrites, apikey.Manage, (*call).fork,
		"Make running copies of the sandbox, with its files, variables and processes, to try alternatives side by side. "+
			"Pass a fork's ID as `sandbox` to any tool. To adopt a fork's state, snapshot it and rewind the main sandbox to that. Also deletes forks."),
	define("expose_port", adds, apikey.Exec, (*call).exposePort,
		"Get a private URL at which the user can open a web server that runs in the sandbox."),
}

// where is among every tool's arguments.
type where struct {
	Sandbox string `json:"sandbox,omitempty" doc:"The ID of a fork to act in. Leave it out for the main sandbox."`
}

func (w where) fork() string { return w.Sandbox }

func define[Args interface{ fork() string }](name string, r reach, scope apikey.Scope, run func(*call, context.Context, Args) error, description string) tool {
	params := parametersOf(reflect.TypeFor[Args]())
	return tool{
		Tool:  paddock.Tool{Name: name, Description: description, InputSchema: params.schema(), ReadOnly: r == reads, Destructive: r >= overwrites, OpenWorld: r == runs},
		scope: scope,
		run: func(ctx context.Context, c *call, raw json.RawMessage) (err error) {
			var args Args
			if err := params.decode(raw, reflect.ValueOf(&args).Elem()); err != nil {
				return err
			}
			if c.box, err = c.member(ctx, args.fork()); err != nil {
				return err
			}
			return run(c, ctx, args)
		},
	}
}
