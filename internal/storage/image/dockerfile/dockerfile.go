// Package dockerfile reads Dockerfiles and .dockerignore files. It executes nothing; package control/templates/builder
// does that. It runs in the CLI and the server.
package dockerfile

import (
	"errors"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// MaxSteps is the greatest number of instructions in a Dockerfile.
const MaxSteps = 1000

// CurrentUser is the value of --chown that stands for the stage's current user.
const CurrentUser = "."

// Dockerfile is a parsed Dockerfile that has only supported instructions.
type Dockerfile struct {
	// Stages have the variables in their base names already expanded.
	Stages []instructions.Stage
	// Globals has the arguments that are declared before the first stage, and the predefined platform arguments.
	Globals Variables

	escape rune
}

// Variables has the values that an instruction's words are expanded with.
type Variables map[string]string

// Get implements shell.EnvGetter.
func (v Variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

// Keys implements shell.EnvGetter.
func (v Variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// Parse reads a Dockerfile in any encoding that package textfile accepts. args are the build's arguments. Parse refuses
// whatever the builder does not support, with the instruction and its line.
func Parse(content string, args map[string]string) (*Dockerfile, error) {
	text, err := textfile.Decode([]byte(content))
	if err != nil {
		return nil, errSyntax(err)
	}
	parsed, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, errSyntax(err)
	}
	if len(parsed.AST.Children) > MaxSteps {
		return nil, errdefs.New(errdefs.TooLarge, "the Dockerfile has more than %d instructions", MaxSteps).
			WithHint("combine some of the instructions")
	}
	stages, globalArgs, err := instructions.Parse(parsed.AST, nil)
	if err != nil {
		return nil, errSyntax(err)
	}
	if len(stages) == 0 {
		return nil, errSyntax(errors.New("it has no FROM"))
	}

	d := &Dockerfile{Stages: stages, Globals: platformArgs(), escape: parsed.EscapeToken}
	for _, arg := range globalArgs {
		if err := d.Declare(&arg, args, d.Globals, d.Globals); err != nil {
			return nil, ErrorAt(arg.Location(), "ARG", err)
		}
	}
	for i := range stages {
		if err := d.prepareStage(&stages[i]); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// platformArgs returns the arguments that Docker predefines. Paddock always builds for the platform that it runs on.
func platformArgs() Variables {
	args := Variables{}
	for _, prefix := range []string{"BUILD", "TARGET"} {
		args[prefix+"PLATFORM"] = "linux/" + runtime.GOARCH
		args[prefix+"OS"] = "linux"
		args[prefix+"ARCH"] = runtime.GOARCH
		args[prefix+"VARIANT"] = ""
	}
	return args
}

// Expander returns a function that expands the variables in a word, and removes its quotes.
func (d *Dockerfile) Expander(variables Variables) instructions.SingleWordExpander {
	return expandWith(shell.NewLex(d.escape), variables)
}

// RawExpander is like Expander but leaves quotes in place, as a here-document needs.
func (d *Dockerfile) RawExpander(variables Variables) instructions.SingleWordExpander {
	lexer := shell.NewLex(d.escape)
	lexer.SkipProcessQuotes = true
	return expandWith(lexer, variables)
}

func expandWith(lexer *shell.Lex, variables Variables) instructions.SingleWordExpander {
	return func(word string) (string, error) {
		expanded, _, err := lexer.ProcessWord(word, variables)
		return expanded, err //nolint:wrapcheck // The lexer's error names the word that it could not process.
	}
}

// Declare executes an ARG instruction. Each argument takes its value from buildArgs, or else from its default, or else
// from the global argument of that name. Defaults are expanded with scope. The values are added to declared and scope.
func (d *Dockerfile) Declare(
	arg *instructions.ArgCommand, buildArgs map[string]string, declared, scope Variables,
) error {
	for _, pair := range arg.Args {
		value, found := buildArgs[pair.Key]
		if !found && pair.Value != nil {
			expanded, err := d.Expander(scope)(*pair.Value)
			if err != nil {
				return err
			}
			value = expanded
			found = true
		}
		if !found {
			value, found = d.Globals[pair.Key]
		}
		if found {
			declared[pair.Key] = value
			scope[pair.Key] = value
		}
	}
	return nil
}

// Images returns the names in FROM, COPY --from and mounts that do not refer to the Dockerfile's own stages.
func (d *Dockerfile) Images() []string {
	var names []string
	for _, stage := range d.Stages {
		names = append(names, stage.BaseName)
		for _, command := range stage.Commands {
			switch c := command.(type) {
			case *instructions.CopyCommand:
				names = append(names, c.From)
			case *instructions.RunCommand:
				for _, mount := range instructions.GetMounts(c) {
					names = append(names, mount.From)
				}
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, isStage := instructions.HasStage(d.Stages, name)
		return isStage || name == ""
	})
}

// ErrorAt attributes an error to an instruction, as in "line 3, RUN: ...". err must not be nil.
func ErrorAt(location []parser.Range, instruction string, err error) error {
	located := *errdefs.From(err)
	if located.Code == errdefs.Internal {
		located.Code = errdefs.TemplateFailed
	}
	// An error that already names a line comes from an earlier stage, which this instruction needed.
	if len(location) > 0 && !strings.HasPrefix(located.Message, "line ") {
		line := location[0].Start.Line
		located.Message = fmt.Sprintf("line %d, %.40s: %s", line, strings.ToUpper(instruction), located.Message)
	}
	return &located
}

func errSyntax(cause error) error {
	err := errdefs.New(errdefs.Invalid, "the Dockerfile cannot be read: %.300s", cause.Error()).
		WithHint("correct the Dockerfile")
	located, ok := errors.AsType[*parser.LocationError](cause)
	hasLocation := ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0
	if hasLocation && !strings.Contains(err.Message, " line ") {
		err.Message += fmt.Sprintf(" (line %d)", located.Locations[0][0].Start.Line)
	}
	return err
}
