package cli

import (
	"encoding"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"strings"

	"github.com/spf13/pflag"

	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// unit is a flag for a size, a duration or a mode.
type unit[T interface {
	comparable
	fmt.Stringer
}] struct {
	value *T
	kind  string
}

func (u unit[T]) Set(text string) error {
	return any(u.value).(encoding.TextUnmarshaler).UnmarshalText([]byte(text)) //nolint:errcheck // all three are
}

func (u unit[T]) Type() string { return u.kind }

func (u unit[T]) String() string {
	var zero T
	if *u.value == zero {
		return ""
	}
	return (*u.value).String()
}

func sizeFlag(value *paddock.Size) pflag.Value { return unit[paddock.Size]{value, "size"} }

func durationFlag(value *paddock.Duration) pflag.Value {
	return unit[paddock.Duration]{value, "duration"}
}

// envFlags are --env and --env-file.
type envFlags struct{ assignments, files []string }

func (e *envFlags) register(flags *pflag.FlagSet) {
	flags.StringArrayVarP(&e.assignments, "env", "e", nil, "set a variable, as `K=V`, or K alone to pass on yours")
	flags.StringArrayVar(&e.files, "env-file", nil, "read variables from a .env `file`")
}

// resolve lets --env win over every file.
func (e *envFlags) resolve() (map[string]string, error) {
	env := map[string]string{}
	for _, name := range e.files {
		text, err := textfile.Read(name)
		if err != nil {
			return nil, localError("--env-file", err)
		}
		parsed, err := textfile.ParseEnv(text)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		maps.Copy(env, parsed)
	}
	for _, assignment := range e.assignments {
		name, value, ok := strings.Cut(assignment, "=")
		if !ok {
			if value, ok = os.LookupEnv(name); !ok {
				return nil, usagef("--env %s has no value, and you have no such variable; write %[1]s=VALUE", name)
			}
		}
		env[name] = value
	}
	return env, nil
}

func parseLabels(given []string) (map[string]string, error) {
	labels := map[string]string{}
	for _, label := range given {
		key, value, ok := strings.Cut(label, "=")
		if !ok {
			return nil, usagef("the label %q has no value; write KEY=VALUE", label)
		}
		labels[key] = value
	}
	return labels, nil
}

// localError says that a path is one of this machine, not of the sandbox.
func localError(what string, err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("%s: %q does not exist on this machine; check the path", what, e.Path)
	}
	return err
}
