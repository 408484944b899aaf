package dockerfile

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// WorkspaceContext is the name by which a devcontainer's Dockerfile copies the project.
const WorkspaceContext = "paddock-workspace"

// Source is a Dockerfile with what it is built from.
type Source struct {
	Dockerfile string
	Args       map[string]string
	// Path is that of the Dockerfile's file, and Context and Workspace are folders. Each may be empty.
	Path, Context, Workspace string
	Description, Start       string
	CPUs                     float64
	Memory, Disk             string
}

type devcontainer struct {
	Name, Image, DockerFile, Context string
	Build                            struct {
		Dockerfile, Context, Target string
		Args                        map[string]string
		Options                     []string
	}
	ContainerEnv, RemoteEnv                    map[string]*string
	ContainerUser, RemoteUser, WorkspaceFolder string
	HostRequirements                           struct {
		CPUs            float64
		Memory, Storage string
	}

	OnCreateCommand, UpdateContentCommand, PostCreateCommand, PostStartCommand any
}

// refused are the properties that would change the result, each with what to do instead. Those for editors and ports are ignored.
var refused = [][2]string{
	{"features", "install those tools in a Dockerfile"},
	{"dockerComposeFile", "give an image or a Dockerfile"},
	{"initializeCommand", "run it yourself first: nothing of a build runs on your machine"},
	{"mounts", "use `paddock create --volume`"},
	{"runArgs", "leave it out"},
}

var empty = regexp.MustCompile(`^(|null|""|\{\s*\}|\[\s*\])$`)

func readDevcontainer(file string) (*devcontainer, error) {
	text, err := textfile.Read(file)
	if err != nil {
		return nil, err
	}
	var c devcontainer
	var properties map[string]json.RawMessage
	// Comments become spaces, so lines keep their numbers.
	standard, err := hujson.Standardize([]byte(text + "\n"))
	if err == nil {
		err = cmp.Or(json.Unmarshal(standard, &properties), json.Unmarshal(standard, &c))
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %s; correct it", file, strings.TrimPrefix(strings.TrimPrefix(err.Error(), "hujson: "), "json: "))
	}
	for _, property := range refused {
		if !empty.Match(properties[property[0]]) {
			before, _, _ := strings.Cut(string(standard), `"`+property[0]+`"`)
			return nil, fmt.Errorf("%s, line %d: %s is not supported; %s", file, strings.Count(before, "\n")+1, property[0], property[1])
		}
	}
	c.Build.Dockerfile, c.Build.Context = cmp.Or(c.Build.Dockerfile, c.DockerFile), cmp.Or(c.Build.Context, c.Context)
	if (c.Image == "") == (c.Build.Dockerfile == "") || len(c.Build.Options) > 0 {
		return nil, fmt.Errorf("%s needs either image or build.dockerfile, and no build.options", file)
	}
	return &c, nil
}

// Devcontainer turns a devcontainer.json into a Dockerfile that copies the project and runs its create commands.
func Devcontainer(file string) (*Source, error) {
	c, err := readDevcontainer(file)
	dir, absErr := filepath.Abs(filepath.Dir(file))
	if err := cmp.Or(err, absErr); err != nil {
		return nil, err
	}
	needs := c.HostRequirements
	s := &Source{Workspace: dir, Description: c.Name, Args: map[string]string{}, CPUs: needs.CPUs, Memory: needs.Memory, Disk: needs.Storage}
	for _, config := range []string{dir, filepath.Dir(dir)} {
		if filepath.Base(config) == ".devcontainer" {
			s.Workspace = filepath.Dir(config)
		}
	}
	v := variables{workspace: s.Workspace, private: map[string]bool{}}
	v.folder = cmp.Or(v.plain(c.WorkspaceFolder), "/workspaces/"+filepath.Base(s.Workspace))
	for name, value := range c.Build.Args {
		s.Args[name] = v.plain(value)
	}
	s.Dockerfile = "FROM " + v.plain(c.Image)
	if c.Image == "" {
		s.Path = filepath.Join(dir, c.Build.Dockerfile)
		s.Context = filepath.Join(dir, c.Build.Context)
		if s.Dockerfile, err = textfile.Read(s.Path); err != nil {
			return nil, err
		}
	}
	parsed, err := Parse(s.Dockerfile, s.Args)
	if err != nil {
		if refusal := v.check(file); refusal != nil { // the image's name may be missing for that reason
			return nil, refusal
		}
		return nil, err
	}
	v.escape = string(parsed.escape)
	if start := commandsOf(c.PostStartCommand, v); len(start) > 0 {
		s.Start = strings.Join(start, " &&\n")
	}
	s.Dockerfile += "\n" + strings.Join(c.instructions(v), "\n") + "\n"
	if err := v.check(file); err != nil {
		return nil, err
	}
	return s, nil
}

func (c *devcontainer) instructions(v variables) (lines []string) {
	if c.Build.Target != "" {
		lines = append(lines, "FROM "+c.Build.Target)
	}
	for _, env := range []map[string]*string{c.ContainerEnv, c.RemoteEnv} {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if env[name] != nil {
				lines = append(lines, "ENV "+v.word(name)+"="+v.word(*env[name]))
			}
		}
	}
	if user := cmp.Or(c.RemoteUser, c.ContainerUser); user != "" {
		lines = append(lines, "USER "+v.word(user))
	}
	lines = append(lines, "WORKDIR "+v.word(v.folder), "COPY --from="+WorkspaceContext+" --chown="+CurrentUser+" . .")
	for _, command := range []any{c.OnCreateCommand, c.UpdateContentCommand, c.PostCreateCommand} {
		for _, script := range commandsOf(command, v) {
			argv, _ := json.Marshal([]string{"/bin/sh", "-c", script}) //nolint:errchkjson // strings
			lines = append(lines, "RUN "+string(argv))
		}
	}
	return lines
}

// CurrentUser stands for the stage's user in --chown.
const CurrentUser = "."

// commandsOf gives the scripts of a line of shell, an argv, or an object of those. The last run in turn, by their names.
func commandsOf(command any, v variables) (scripts []string) {
	switch command := command.(type) {
	case string:
		if command != "" {
			return []string{v.plain(command)}
		}
	case []any:
		var argv []string
		for _, arg := range command {
			argv = append(argv, v.plain(fmt.Sprint(arg)))
		}
		return commandsOf(ShellQuote(argv), v)
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(command)) {
			scripts = append(scripts, commandsOf(command[name], v)...)
		}
	}
	return scripts
}

// ShellQuote quotes argv for a shell.
func ShellQuote(argv []string) string {
	quoted := make([]string, len(argv))
	for i, arg := range argv {
		quoted[i] = "'" + strings.ReplaceAll(arg, "'", `'\''`) + "'"
	}
	return strings.Join(quoted, " ")
}

type variables struct {
	workspace, folder, escape string
	// private collects the names of this machine's variables that the file asks for and that have a value.
	private map[string]bool
}

// check refuses a file that would copy one of this machine's variables into a template, which the whole team can read.
func (v variables) check(file string) error {
	names := slices.Sorted(maps.Keys(v.private))
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%[1]s takes %[2]s from this machine with ${localEnv:...}, and the template would store the value; "+
		"build with the variable unset (`env -u %[3]s paddock template build ...`) or take it out of the file. "+
		"Then store a credential as a secret with `paddock secret set %[3]s --scope HOST` and grant it with --secret, "+
		"or give any other value with --env or --build-arg", file, strings.Join(names, ", "), names[0])
}

var (
	variable          = regexp.MustCompile(`\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}`)
	containerVariable = regexp.MustCompile(`.\$\{containerEnv:(\w+)(?::([^}]*))?\}`)
)

// plain fills in the workspace's paths. A variable of this machine gets its default, and never its value.
func (v variables) plain(text string) string {
	return variable.ReplaceAllStringFunc(text, func(whole string) string {
		parts := variable.FindStringSubmatch(whole)
		if parts[1] == "localEnv" || parts[1] == "env" {
			if os.Getenv(parts[2]) != "" {
				v.private[parts[2]] = true
			}
			return parts[3]
		}
		return cmp.Or(map[string]string{
			"localWorkspaceFolder": v.workspace, "localWorkspaceFolderBasename": filepath.Base(v.workspace),
			"containerWorkspaceFolder": v.folder, "containerWorkspaceFolderBasename": path.Base(v.folder),
		}[parts[1]], whole)
	})
}

// word quotes text for a Dockerfile, which then fills in the container's variables and no others.
func (v variables) word(text string) string {
	e := v.escape
	quoted := strings.NewReplacer(e, e+e, `"`, e+`"`, "$", e+"$", "\n", " ").Replace(v.plain(text))
	return `"` + containerVariable.ReplaceAllString(quoted, "$${$1:-$2}") + `"`
}
