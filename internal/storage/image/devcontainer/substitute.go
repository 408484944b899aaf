package devcontainer

import (
	"bytes"
	"cmp"
	"encoding/json"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var (
	// variablePattern matches ${KIND}, ${KIND:NAME} and ${KIND:NAME:DEFAULT}.
	variablePattern = regexp.MustCompile(`\$\{(\w+)(?::([^:}]*))?(?::([^}]*))?\}`)
	// escapedContainerEnv matches ${containerEnv:NAME} and ${containerEnv:NAME:DEFAULT} after an escape character.
	escapedContainerEnv = regexp.MustCompile(`.\$\{containerEnv:(\w+)(?::([^}]*))?\}`)
)

// substituter fills in the ${...} variables of a devcontainer.json file.
//
// It never uses the value of an environment variable of this machine, because the whole team can read a template.
type substituter struct {
	localWorkspace     string
	containerWorkspace string
	// wanted has the names of the environment variables of this machine that were asked for.
	wanted []string
}

func newSubstituter(localWorkspace, workspaceFolder string) *substituter {
	s := &substituter{localWorkspace: localWorkspace}
	s.containerWorkspace = cmp.Or(s.substitute(workspaceFolder), "/workspaces/"+filepath.Base(localWorkspace))
	return s
}

// substitute fills in the workspace's paths, and the default of each environment variable of this machine. It leaves
// other variables as they are.
func (s *substituter) substitute(text string) string {
	return variablePattern.ReplaceAllStringFunc(text, func(variable string) string {
		match := variablePattern.FindStringSubmatch(variable)
		switch kind := match[1]; kind {
		case "localEnv", "env":
			s.wanted = append(s.wanted, match[2])
			return match[3]
		case "localWorkspaceFolder":
			return s.localWorkspace
		case "localWorkspaceFolderBasename":
			return filepath.Base(s.localWorkspace)
		case "containerWorkspaceFolder":
			return cmp.Or(s.containerWorkspace, variable)
		case "containerWorkspaceFolderBasename":
			return path.Base(s.containerWorkspace)
		default:
			return variable
		}
	})
}

// dockerfileWord substitutes text and quotes it as one word of a Dockerfile. The build then expands the container's
// environment variables in that word, and nothing else.
func (s *substituter) dockerfileWord(text string) string {
	escaped := strings.ReplaceAll(quoteForDockerfile(s.substitute(text)), "$", `\$`)
	return escapedContainerEnv.ReplaceAllString(escaped, "$${$1:-$2}")
}

// featureWord quotes the value of a feature's variable, in which $NAME and ${containerEnv:NAME} are both expanded.
func featureWord(text string) string {
	return quoteForDockerfile(strings.ReplaceAll(text, "${containerEnv:", "${"))
}

func quoteForDockerfile(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", " ").Replace(text) + `"`
}

// encode returns the JSON of a config, with every key and every string substituted.
func (s *substituter) encode(config Config) (string, error) {
	plain, err := json.Marshal(config)
	if err != nil {
		return "", fmt.Errorf("encode the dev container's settings: %w", err)
	}

	var encoded strings.Builder
	in := jsontext.NewDecoder(bytes.NewReader(plain), repeatedKeys)
	out := jsontext.NewEncoder(&encoded, repeatedKeys)
	for {
		token, err := in.ReadToken()
		if errors.Is(err, io.EOF) {
			return encoded.String(), nil
		}
		if token.Kind() == '"' {
			token = jsontext.String(s.substitute(token.String()))
		}
		if err := errors.Join(err, out.WriteToken(token)); err != nil {
			return "", fmt.Errorf("fill in the dev container's variables: %w", err)
		}
	}
}

// checkWithheld refuses a file that asks for an environment variable which has a value on this machine.
func (s *substituter) checkWithheld(file string) error {
	names := slices.Compact(slices.Sorted(slices.Values(s.wanted)))
	names = slices.DeleteFunc(names, func(name string) bool { return os.Getenv(name) == "" })
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%[1]s takes %[2]s from this machine with ${localEnv:...}, and the template would store the value; "+
		"build with the variable unset (`env -u %[3]s paddock template build ...`) or remove it from the file. "+
		"Then store a credential as a secret with `paddock secret set %[3]s --scope HOST` and grant it with --secret, "+
		"or give any other value with --env or --build-arg", file, strings.Join(names, ", "), names[0])
}
