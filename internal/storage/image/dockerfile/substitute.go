package dockerfile

import (
	"cmp"
	"fmt"
	"maps"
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
	// escape is the Dockerfile's escape character.
	escape string
	// withheld has the names of the environment variables that the file asked for, and that have a value here.
	withheld map[string]bool
}

func newSubstituter(localWorkspace, workspaceFolder string) *substituter {
	s := &substituter{localWorkspace: localWorkspace, withheld: map[string]bool{}}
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
			name, fallback := match[2], match[3]
			if os.Getenv(name) != "" {
				s.withheld[name] = true
			}
			return fallback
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
	escaper := strings.NewReplacer(s.escape, s.escape+s.escape, `"`, s.escape+`"`, "$", s.escape+"$", "\n", " ")
	escaped := escaper.Replace(s.substitute(text))
	return `"` + escapedContainerEnv.ReplaceAllString(escaped, "$${$1:-$2}") + `"`
}

// checkWithheld refuses a file that asks for an environment variable which has a value on this machine.
func (s *substituter) checkWithheld(file string) error {
	names := slices.Sorted(maps.Keys(s.withheld))
	if len(names) == 0 {
		return nil
	}
	return fmt.Errorf("%[1]s takes %[2]s from this machine with ${localEnv:...}, and the template would store the value; "+
		"build with the variable unset (`env -u %[3]s paddock template build ...`) or remove it from the file. "+
		"Then store a credential as a secret with `paddock secret set %[3]s --scope HOST` and grant it with --secret, "+
		"or give any other value with --env or --build-arg", file, strings.Join(names, ", "), names[0])
}
