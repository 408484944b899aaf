// Package dockerfile reads the sources of templates: Dockerfiles, .dockerignore and devcontainer.json. It runs nothing.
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

// MaxSteps bounds a Dockerfile's instructions.
const MaxSteps = 1000

// Dockerfile has only instructions that are supported.
type Dockerfile struct {
	// Stages have their base's name expanded.
	Stages []instructions.Stage
	// Globals are the arguments that come before the first stage, and those that every build has.
	Globals Variables
	escape  rune
}

// Variables are what an instruction's words are expanded with.
type Variables map[string]string

// Get implements shell.EnvGetter.
func (v Variables) Get(name string) (string, bool) {
	value, ok := v[name]
	return value, ok
}

// Keys implements shell.EnvGetter.
func (v Variables) Keys() []string { return slices.Sorted(maps.Keys(v)) }

// Expander returns what expands a word. A raw one leaves quotes alone, as in a here-document.
func (d *Dockerfile) Expander(with Variables, raw bool) instructions.SingleWordExpander {
	lexer := shell.NewLex(d.escape)
	lexer.SkipProcessQuotes = raw
	return func(word string) (string, error) {
		expanded, _, err := lexer.ProcessWord(word, with)
		return expanded, err
	}
}

// At puts an error down to an instruction.
func At(place []parser.Range, instruction string, err error) error {
	if err == nil {
		return nil
	}
	f := *errdefs.From(err)
	if f.Code == errdefs.Internal {
		f.Code = errdefs.TemplateFailed
	}
	if len(place) > 0 && !strings.HasPrefix(f.Message, "line ") { // else it is of a stage that this one needed
		f.Message = fmt.Sprintf("line %d, %.40s: %s", place[0].Start.Line, strings.ToUpper(instruction), f.Message)
	}
	return &f
}

func errSyntax(err error) error {
	f := errdefs.New(errdefs.Invalid, "the Dockerfile cannot be read: %.300s", err.Error()).WithHint("correct it")
	if located, ok := errors.AsType[*parser.LocationError](err); ok && len(located.Locations) > 0 && len(located.Locations[0]) > 0 && !strings.Contains(f.Message, " line ") {
		f.Message += fmt.Sprintf(" (line %d)", located.Locations[0][0].Start.Line)
	}
	return f
}

// Parse reads a Dockerfile however it was saved, and refuses by name and line what a build could not do.
func Parse(content string, args map[string]string) (*Dockerfile, error) {
	text, err := textfile.Decode([]byte(content))
	if err != nil {
		return nil, errSyntax(err)
	}
	tree, err := parser.Parse(strings.NewReader(text))
	if err != nil {
		return nil, errSyntax(err)
	} else if len(tree.AST.Children) > MaxSteps {
		return nil, errdefs.New(errdefs.TooLarge, "the Dockerfile has over %d instructions", MaxSteps).WithHint("join some")
	}
	stages, globals, err := instructions.Parse(tree.AST, nil)
	if err == nil && len(stages) == 0 {
		err = errors.New("it has no FROM")
	}
	if err != nil {
		return nil, errSyntax(err)
	}
	d := &Dockerfile{Stages: stages, Globals: Variables{}, escape: tree.EscapeToken}
	for _, side := range []string{"BUILD", "TARGET"} {
		maps.Copy(d.Globals, Variables{side + "PLATFORM": "linux/" + runtime.GOARCH, side + "OS": "linux", side + "ARCH": runtime.GOARCH, side + "VARIANT": ""})
	}
	for _, global := range globals {
		if err := d.Declare(&global, args, d.Globals, d.Globals); err != nil {
			return nil, At(global.Location(), "ARG", err)
		}
	}
	for i := range stages {
		if err := d.checkStage(&stages[i]); err != nil {
			return nil, err
		}
	}
	return d, nil
}

// Declare carries out an ARG, into declared. Its defaults are expanded with visible.
func (d *Dockerfile) Declare(arg *instructions.ArgCommand, given map[string]string, declared, visible Variables) (err error) {
	for _, pair := range arg.Args {
		value, set := given[pair.Key]
		if !set && pair.Value != nil {
			value, err = d.Expander(visible, false)(*pair.Value)
		} else if !set {
			if value, set = d.Globals[pair.Key]; !set {
				continue
			}
		}
		if err != nil {
			return err
		}
		declared[pair.Key] = value
		visible[pair.Key] = value
	}
	return nil
}

func unsupported(what, next string) error {
	return errdefs.New(errdefs.Invalid, "%s is not supported", what).WithHint("%s", next)
}

func (d *Dockerfile) checkStage(stage *instructions.Stage) error {
	expand := d.Expander(d.Globals, false)
	platform, platformErr := expand(stage.Platform)
	base, err := expand(stage.BaseName)
	stage.BaseName = base
	err = errors.Join(platformErr, err)
	switch {
	case err != nil:
	case base == "":
		err = errdefs.New(errdefs.Invalid, "the image's name is empty").WithHint("give its argument a value, as with --build-arg")
	case platform != "" && !strings.HasPrefix(platform+"/", d.Globals["TARGETPLATFORM"]+"/"):
		err = unsupported("--platform="+platform, "leave it out: this server runs "+d.Globals["TARGETPLATFORM"])
	case len(stage.Reset) > 0:
		err = unsupported("--reset", "leave it out")
	}
	if err != nil {
		return At(stage.Location, "FROM", err)
	}
	for _, command := range stage.Commands {
		if err := check(command); err != nil {
			return At(command.Location(), command.Name(), err)
		}
	}
	return nil
}

func check(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.OnbuildCommand:
		return unsupported("this instruction", "put its step in the Dockerfile that builds on this one")
	case *instructions.CopyCommand:
		if c.Parents {
			return unsupported("--parents", "copy each folder by itself")
		}
	case *instructions.AddCommand:
		for _, source := range c.SourcePaths {
			if repository, _, _ := strings.Cut(source, "#"); strings.HasPrefix(source, "git@") || strings.Contains(source, "://") && strings.HasSuffix(repository, ".git") {
				return unsupported("a git repository", "use RUN git clone")
			}
		}
	case *instructions.RunCommand:
		return checkRun(c)
	}
	return nil
}

func checkRun(c *instructions.RunCommand) error {
	switch {
	case instructions.GetNetwork(c) == instructions.NetworkHost:
		return unsupported("--network=host", "leave it out, and allow what the step needs with --allow")
	case instructions.GetSecurity(c) == instructions.SecurityInsecure || len(instructions.GetDevices(c)) > 0:
		return unsupported("--security=insecure or --device", "leave it out")
	}
	// A mount's options are read only when they are expanded.
	if err := c.Expand(func(word string) (string, error) { return word, nil }); err != nil {
		return nil //nolint:nilerr // one has a variable, and the build looks again
	}
	return CheckMounts(c)
}

// CheckMounts refuses those of an expanded RUN that are more than scratch space.
func CheckMounts(c *instructions.RunCommand) error {
	for _, mount := range instructions.GetMounts(c) {
		switch {
		case mount.Type == instructions.MountTypeSecret || mount.Type == instructions.MountTypeSSH:
			return unsupported("--mount=type="+string(mount.Type), "grant the build a secret with --secret, which never enters it")
		case mount.Type == instructions.MountTypeBind || mount.From != "":
			return unsupported("--mount=type=bind, or a mount with from=,", "use COPY")
		}
	}
	return nil
}

// Images lists the names that the Dockerfile starts from or copies from, but for its own stages'.
func (d *Dockerfile) Images() (names []string) {
	for _, stage := range d.Stages {
		names = append(names, stage.BaseName)
		for _, command := range stage.Commands {
			if c, ok := command.(*instructions.CopyCommand); ok && c.From != "" {
				names = append(names, c.From)
			}
		}
	}
	return slices.DeleteFunc(names, func(name string) bool {
		_, own := instructions.HasStage(d.Stages, name)
		return own
	})
}
