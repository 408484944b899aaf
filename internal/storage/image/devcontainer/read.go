package devcontainer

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
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// Source has the inputs of a dev container's build.
type Source struct {
	// Dockerfile is the text to build, and Config is the JSON of the Config to apply to the result.
	Dockerfile string
	Config     string
	Target     string
	Args       map[string]string

	// Path is the file that the Dockerfile came from, if any.
	Path string
	// Context is the directory of the main build context, if any.
	Context string
	// Workspace is the directory of the build context named WorkspaceContext.
	Workspace string
	// LocalFeatures has the directory of each local feature, by its ID. RemoteFeatures has the IDs of the others.
	LocalFeatures  map[string]string
	RemoteFeatures []string

	// The remaining fields are settings for the template. Memory and Disk are sizes as people write them, such as 4gb.
	Description string
	CPUs        float64
	Memory      string
	Disk        string
}

// fileContent has the properties of devcontainer.json that Paddock uses. Those for editors and ports are ignored.
type fileContent struct {
	Config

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

	HostRequirements struct {
		CPUs    float64
		Memory  string
		Storage string
	}
}

// unsupportedProperties are refused, because ignoring them would change the result.
var unsupportedProperties = []struct{ name, hint string }{
	{"dockerComposeFile", "give an image or a Dockerfile"},
	{"initializeCommand", "run that command yourself first, because a build runs nothing on your machine"},
	{"mounts", "use `paddock create --volume`"},
	{"runArgs", "remove it"},
}

var emptyJSON = regexp.MustCompile(`^(|null|""|\{\s*\}|\[\s*\])$`)

// repeatedKeys takes the last of a repeated key, as the editors that read these files do.
var repeatedKeys = jsontext.AllowDuplicateNames(true)

// Read reads a devcontainer.json file, and fills in the variables that stand for something on this machine.
func Read(file string) (*Source, error) {
	content, err := readFile(file)
	if err != nil {
		return nil, err
	}
	dir, err := filepath.Abs(filepath.Dir(file))
	if err != nil {
		return nil, fmt.Errorf("find the directory of %s: %w", file, err)
	}
	workspace := workspaceOf(dir)
	vars := newSubstituter(workspace, content.WorkspaceFolder)

	source := &Source{
		Dockerfile:  "FROM " + vars.substitute(content.Image),
		Target:      content.Build.Target,
		Args:        map[string]string{},
		Workspace:   workspace,
		Description: content.Name,
		CPUs:        content.HostRequirements.CPUs,
		Memory:      content.HostRequirements.Memory,
		Disk:        content.HostRequirements.Storage,
	}
	for name, value := range content.Build.Args {
		source.Args[name] = vars.substitute(value)
	}
	if content.Image == "" {
		source.Path = filepath.Join(dir, content.Build.Dockerfile)
		source.Context = filepath.Join(dir, content.Build.Context)
		source.Dockerfile, err = textfile.Read(source.Path)
		if err != nil {
			return nil, err
		}
	}
	source.findFeatures(dir, slices.Sorted(maps.Keys(content.Features)), vars)

	content.WorkspaceFolder = vars.containerWorkspace
	source.Config, err = vars.encode(content.Config)
	if err != nil {
		return nil, err
	}
	if err := vars.checkWithheld(file); err != nil {
		return nil, err
	}
	return source, nil
}

func (s *Source) findFeatures(dir string, ids []string, vars *substituter) {
	s.LocalFeatures = map[string]string{}
	for _, id := range ids {
		id = vars.substitute(id)
		if IsLocal(id) {
			s.LocalFeatures[id] = filepath.Join(dir, id)
		} else {
			s.RemoteFeatures = append(s.RemoteFeatures, id)
		}
	}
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

func readFile(file string) (*fileContent, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	var properties map[string]json.RawMessage
	if err := userjson.UnmarshalFile(text, &properties, repeatedKeys); err != nil {
		return nil, fmt.Errorf("%s, %w", file, err)
	}
	var config fileContent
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
