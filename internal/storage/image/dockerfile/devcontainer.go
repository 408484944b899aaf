package dockerfile

import (
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-run/paddock/internal/model/userjson"
	"github.com/paddock-run/paddock/internal/sys/shell"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// WorkspaceContext is the name of the build context from which a dev container's Dockerfile copies the project.
const WorkspaceContext = "paddock-workspace"

// Source is a Dockerfile, together with the other inputs of its build.
type Source struct {
	// Dockerfile is the text to build.
	Dockerfile string
	Args       map[string]string

	// Path is the file that the Dockerfile came from, if any.
	Path string
	// Context is the directory of the main build context, if any.
	Context string
	// Workspace is the directory of the build context named WorkspaceContext, if any.
	Workspace string

	// The remaining fields are settings for the template. Memory and Disk are sizes as people write them, such as 4gb.
	Description string
	Start       string
	CPUs        float64
	Memory      string
	Disk        string
}

// devcontainer has the properties of devcontainer.json that Paddock uses. Those for editors and ports are ignored.
type devcontainer struct {
	Name  string
	Image string
	Build struct {
		Dockerfile string
		Context    string
		Target     string
		Args       map[string]string
		Options    []string
	}
	// DockerFile and Context are older spellings of the properties in Build.
	DockerFile string
	Context    string

	ContainerEnv     map[string]*string
	RemoteEnv        map[string]*string
	ContainerUser    string
	RemoteUser       string
	WorkspaceFolder  string
	HostRequirements struct {
		CPUs    float64
		Memory  string
		Storage string
	}

	// Each command is a line of shell, an argv, or an object whose values are such commands.
	OnCreateCommand      any
	UpdateContentCommand any
	PostCreateCommand    any
	PostStartCommand     any
}

// unsupportedProperties are refused, because ignoring them would change the result.
var unsupportedProperties = []struct{ name, hint string }{
	{"features", "install those tools in a Dockerfile"},
	{"dockerComposeFile", "give an image or a Dockerfile"},
	{"initializeCommand", "run that command yourself first, because a build runs nothing on your machine"},
	{"mounts", "use `paddock create --volume`"},
	{"runArgs", "remove it"},
}

var emptyJSON = regexp.MustCompile(`^(|null|""|\{\s*\}|\[\s*\])$`)

// Devcontainer converts a devcontainer.json file into a Dockerfile that copies the project and runs its create
// commands.
func Devcontainer(file string) (*Source, error) {
	config, err := readDevcontainer(file)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("find the directory of %s: %w", file, err)
	}
	workspace := workspaceOf(dir)
	vars := newSubstituter(workspace, config.WorkspaceFolder)

	source := &Source{
		Dockerfile:  "FROM " + vars.substitute(config.Image),
		Args:        map[string]string{},
		Workspace:   workspace,
		Description: config.Name,
		CPUs:        config.HostRequirements.CPUs,
		Memory:      config.HostRequirements.Memory,
		Disk:        config.HostRequirements.Storage,
	}
	for name, value := range config.Build.Args {
		source.Args[name] = vars.substitute(value)
	}
	if config.Image == "" {
		source.Path = filepath.Join(dir, config.Build.Dockerfile)
		source.Context = filepath.Join(dir, config.Build.Context)
		source.Dockerfile, err = textfile.Read(source.Path)
		if err != nil {
			return nil, err
		}
	}

	parsed, err := Parse(source.Dockerfile, source.Args)
	if err != nil {
		// A withheld variable is the better explanation, since it may have left the image without a name.
		if withheldErr := vars.checkWithheld(file); withheldErr != nil {
			return nil, withheldErr
		}
		return nil, err
	}
	vars.escape = string(parsed.escape)

	source.Start = strings.Join(scriptsOf(config.PostStartCommand, vars), " &&\n")
	source.Dockerfile += "\n" + strings.Join(config.instructions(vars), "\n") + "\n"
	if err := vars.checkWithheld(file); err != nil {
		return nil, err
	}
	return source, nil
}

// workspaceOf returns the project's root, given the directory of its devcontainer.json. That file may be in the root,
// in .devcontainer, or in a subdirectory of .devcontainer.
func workspaceOf(dir string) string {
	for _, candidate := range []string{filepath.Dir(dir), dir} {
		if filepath.Base(candidate) == ".devcontainer" {
			return filepath.Dir(candidate)
		}
	}
	return dir
}

func readDevcontainer(file string) (*devcontainer, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	// The editors that read these files take the last of a repeated key.
	repeatedKeys := jsontext.AllowDuplicateNames(true)
	var properties map[string]json.RawMessage
	if err := userjson.UnmarshalFile(text, &properties, repeatedKeys); err != nil {
		return nil, fmt.Errorf("%s, %w", file, err)
	}
	var config devcontainer
	if err := userjson.UnmarshalFile(text, &config, repeatedKeys); err != nil {
		return nil, fmt.Errorf("%s, %w", file, err)
	}

	for _, property := range unsupportedProperties {
		if !emptyJSON.Match(properties[property.name]) {
			line := lineOfKey(text, property.name)
			return nil, fmt.Errorf("%s, line %d: %s is not supported; %s", file, line, property.name, property.hint)
		}
	}

	config.Build.Dockerfile = cmp.Or(config.Build.Dockerfile, config.DockerFile)
	config.Build.Context = cmp.Or(config.Build.Context, config.Context)
	hasImage := config.Image != ""
	hasDockerfile := config.Build.Dockerfile != ""
	if hasImage == hasDockerfile || len(config.Build.Options) > 0 {
		return nil, fmt.Errorf("%s must have either image or build.dockerfile, and must not have build.options", file)
	}
	return &config, nil
}

// lineOfKey returns the line on which a JSON text first has a key, outside its comments.
func lineOfKey(text, key string) int {
	// Standardize turns comments into spaces. It fails only for a NaN, and then returns the text as it was.
	standard, _ := hujson.Standardize([]byte(text + "\n"))
	before, _, _ := strings.Cut(string(standard), `"`+key+`"`)
	return strings.Count(before, "\n") + 1
}

// instructions returns the lines to append to the dev container's Dockerfile.
func (c *devcontainer) instructions(vars *substituter) []string {
	var lines []string
	if c.Build.Target != "" {
		lines = append(lines, "FROM "+c.Build.Target)
	}
	for _, env := range []map[string]*string{c.ContainerEnv, c.RemoteEnv} {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if value := env[name]; value != nil {
				lines = append(lines, "ENV "+vars.dockerfileWord(name)+"="+vars.dockerfileWord(*value))
			}
		}
	}
	if user := cmp.Or(c.RemoteUser, c.ContainerUser); user != "" {
		lines = append(lines, "USER "+vars.dockerfileWord(user))
	}
	lines = append(lines,
		"WORKDIR "+vars.dockerfileWord(vars.containerWorkspace),
		"COPY --from="+WorkspaceContext+" --chown="+CurrentUser+" . .",
	)

	for _, command := range []any{c.OnCreateCommand, c.UpdateContentCommand, c.PostCreateCommand} {
		for _, script := range scriptsOf(command, vars) {
			argv, _ := json.Marshal([]string{"/bin/sh", "-c", script}) //nolint:errchkjson // Strings always encode.
			lines = append(lines, "RUN "+string(argv))
		}
	}
	return lines
}

// scriptsOf returns the shell scripts of a command property. The commands in an object run in the order of their names.
func scriptsOf(command any, vars *substituter) []string {
	var scripts []string
	switch command := command.(type) {
	case string:
		if command != "" {
			scripts = []string{vars.substitute(command)}
		}
	case []any:
		var argv []string
		for _, arg := range command {
			argv = append(argv, vars.substitute(fmt.Sprint(arg)))
		}
		scripts = scriptsOf(shell.Command(argv), vars)
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(command)) {
			scripts = append(scripts, scriptsOf(command[name], vars)...)
		}
	}
	return scripts
}
