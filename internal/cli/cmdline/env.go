package cmdline

import (
	"fmt"
	"maps"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// EnvFlags holds the values of --env and --env-file.
type EnvFlags struct {
	assignments []string
	files       []string
}

// Register adds the two flags.
func (e *EnvFlags) Register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&e.assignments, "env", "e", nil,
		"set an environment variable, as `KEY=VALUE`; KEY alone copies yours")
	flags.StringArrayVar(&e.files, "env-file", nil, "read environment variables from a .env `file`")
}

// Resolve reads the files and returns the variables. --env overrides every file.
func (e *EnvFlags) Resolve() (map[string]string, error) {
	env := map[string]string{}
	for _, name := range e.files {
		text, err := textfile.Read(name)
		if err != nil {
			return nil, LocalPathError("--env-file", err)
		}
		parsed, err := textfile.ParseEnv(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		maps.Copy(env, parsed)
	}

	assigned, err := ParseAssignments("--env", e.assignments)
	if err != nil {
		return nil, err
	}
	maps.Copy(env, assigned)
	return env, nil
}

// ParseAssignments reads a flag's KEY=VALUE values. A KEY alone takes its value from this process's environment.
func ParseAssignments(flag string, assignments []string) (map[string]string, error) {
	values := map[string]string{}
	for _, assignment := range assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			value, ok = os.LookupEnv(name)
		}
		if !ok {
			return nil, exit.Usagef("%s %s has no value, and is not set in your environment; write %[2]s=VALUE", flag, name)
		}
		values[name] = value
	}
	return values, nil
}
