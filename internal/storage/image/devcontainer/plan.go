package devcontainer

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/userjson"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/sys/shell"
)

// Plan is what makes a dev container of a built image.
type Plan struct {
	// Dockerfile has one stage, whose instructions are to follow those of the image.
	Dockerfile *dockerfile.Dockerfile
	// Start is the template's start command, or empty.
	Start string
	// Notes tell the user what the template will lack.
	Notes []string
}

// planner holds the state of one call of Config.Plan.
type planner struct {
	// all has the settings of the image's label, of the features and of the config. Later ones take precedence.
	all   []settings
	vars  *substituter
	lines []string
}

// Plan merges the config with the settings of a built image and of the features.
func (c *Config) Plan(built *image.Manifest, features []*Feature) (*Plan, error) {
	fromLabel, err := parseLabel(built.Devcontainer)
	if err != nil {
		return nil, err
	}
	p := &planner{all: fromLabel, vars: &substituter{containerWorkspace: c.WorkspaceFolder}, lines: []string{"FROM image"}}
	plan := &Plan{}
	for _, feature := range features {
		installed := feature.description.settings
		installed.ContainerEnv = nil // installFeature sets these.
		p.all = append(p.all, installed)
		if feature.description.Entrypoint != "" {
			plan.Notes = append(plan.Notes, fmt.Sprintf("The feature %s has the entrypoint %q, which is not run; "+
				"add it to postStartCommand if you need it", feature.id, feature.description.Entrypoint))
		}
	}
	p.all = append(p.all, c.settings)

	containerUser := cmp.Or(p.last(func(s settings) string { return s.ContainerUser }), built.User)
	remoteUser := cmp.Or(p.last(func(s settings) string { return s.RemoteUser }), containerUser)
	for _, feature := range features {
		p.installFeature(feature, containerUser, remoteUser)
	}
	p.setUpWorkspace(remoteUser)

	probe, err := probeScript(p.last(func(s settings) string { return s.UserEnvProbe }))
	if err != nil {
		return nil, err
	}
	plan.Start = p.addCommands(probe)
	plan.Dockerfile, err = dockerfile.Parse(strings.Join(p.lines, "\n"), nil)
	return plan, err
}

// parseLabel reads the label of an image, which is a list of settings or a single object.
func parseLabel(label string) ([]settings, error) {
	if !strings.HasPrefix(strings.TrimSpace(label), "[") {
		label = "[" + label + "]"
	}
	var all []settings
	if err := userjson.UnmarshalFile(label, &all, repeatedKeys); err != nil {
		return nil, errdefs.New(errdefs.Invalid, "the image's label %s cannot be read: %v", image.DevcontainerLabel, err)
	}
	return all, nil
}

// last returns the last value of a property that is not empty.
func (p *planner) last(property func(settings) string) string {
	for _, s := range slices.Backward(p.all) {
		if value := property(s); value != "" {
			return value
		}
	}
	return ""
}

func (p *planner) setEnv(env map[string]*string, quote func(string) string) {
	for _, name := range slices.Sorted(maps.Keys(env)) {
		if value := env[name]; value != nil {
			p.lines = append(p.lines, "ENV "+p.vars.dockerfileWord(name)+"="+quote(*value))
		}
	}
}

func (p *planner) run(flags string, argv ...string) {
	encoded := &strings.Builder{}
	encoder := json.NewEncoder(encoded)
	encoder.SetEscapeHTML(false) // The build's log shows the instruction.
	_ = encoder.Encode(argv)     //nolint:errchkjson // Strings always encode.
	p.lines = append(p.lines, "RUN "+flags+strings.TrimSpace(encoded.String()))
}

func (p *planner) installFeature(feature *Feature, containerUser, remoteUser string) {
	p.lines = append(p.lines, "USER 0")
	p.setEnv(feature.description.ContainerEnv, featureWord)

	argv := []string{"/bin/sh", "-c", `eval "$1"`, feature.id, installScript, containerUser, remoteUser}
	for _, name := range slices.Sorted(maps.Keys(feature.env)) {
		argv = append(argv, name+"="+feature.env[name])
	}
	p.run("--mount=type=bind,rw,target="+featureDir+",from="+feature.contextName+" ", argv...)
}

func (p *planner) setUpWorkspace(user string) {
	for _, s := range p.all {
		p.setEnv(s.ContainerEnv, p.vars.dockerfileWord)
	}
	for _, s := range p.all {
		p.setEnv(s.RemoteEnv, p.vars.dockerfileWord)
	}
	p.lines = append(p.lines,
		"USER "+p.vars.dockerfileWord(user),
		"WORKDIR "+p.vars.dockerfileWord(p.vars.containerWorkspace),
		"COPY --from="+WorkspaceContext+" --chown="+dockerfile.CurrentUser+" . .",
	)
}

// addCommands adds a step for each command that runs when a dev container is created, and returns the start command.
func (p *planner) addCommands(probe string) (start string) {
	each := func(name string, property func(settings) any) (argvs [][]string) {
		for _, s := range p.all {
			if script := p.scriptOf(property(s)); script != "" {
				// The script comes early, because the build's log shows only the start of a long instruction.
				argvs = append(argvs, []string{"/bin/sh", "-c", `eval "$2"; exec /bin/sh -c "$1"`, name, script, probe})
			}
		}
		return argvs
	}
	for _, argv := range slices.Concat(
		each("onCreateCommand", func(s settings) any { return s.OnCreateCommand }),
		each("updateContentCommand", func(s settings) any { return s.UpdateContentCommand }),
		each("postCreateCommand", func(s settings) any { return s.PostCreateCommand }),
	) {
		p.run("", argv...)
	}

	var starts []string
	for _, argv := range each("postStartCommand", func(s settings) any { return s.PostStartCommand }) {
		starts = append(starts, shell.Command(argv))
	}
	return strings.Join(starts, " &&\n")
}

// scriptOf returns the shell script of a command property, or "" if it has no command.
func (p *planner) scriptOf(command any) string {
	switch command := command.(type) {
	case string:
		return p.vars.substitute(command)
	case []any:
		var argv []string
		for _, arg := range command {
			argv = append(argv, p.vars.substitute(fmt.Sprint(arg)))
		}
		return shell.Command(argv)
	case map[string]any:
		var scripts []string
		for _, name := range slices.Sorted(maps.Keys(command)) {
			scripts = append(scripts, p.scriptOf(command[name]))
		}
		return inParallel(scripts)
	default:
		return ""
	}
}
