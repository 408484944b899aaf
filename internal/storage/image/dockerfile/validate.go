package dockerfile

import (
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// prepareStage expands the name of a stage's base, and validates the stage's instructions.
func (d *Dockerfile) prepareStage(stage *instructions.Stage) error {
	if err := d.prepareFrom(stage); err != nil {
		return ErrorAt(stage.Location, "FROM", err)
	}
	for _, command := range stage.Commands {
		if err := validateCommand(command); err != nil {
			return ErrorAt(command.Location(), command.Name(), err)
		}
	}
	return nil
}

func (d *Dockerfile) prepareFrom(stage *instructions.Stage) error {
	expand := d.Expander(d.Globals)
	platform, err := expand(stage.Platform)
	if err != nil {
		return err
	}
	stage.BaseName, err = expand(stage.BaseName)
	if err != nil {
		return err
	}

	if stage.BaseName == "" {
		return errdefs.New(errdefs.Invalid, "the image's name is empty").
			WithHint("give the argument in FROM a value, for example with --build-arg")
	}
	// The platform may have a variant, as in linux/arm64/v8.
	hostPlatform := d.Globals["TARGETPLATFORM"]
	if platform != "" && !strings.HasPrefix(platform+"/", hostPlatform+"/") {
		return errUnsupported("--platform="+platform, "remove the option; this server runs "+hostPlatform)
	}
	if len(stage.Reset) > 0 {
		return errUnsupported("--reset", "remove the option")
	}
	return nil
}

func validateCommand(command instructions.Command) error {
	switch c := command.(type) {
	case *instructions.OnbuildCommand:
		return errUnsupported("this instruction", "move the step into the Dockerfile that builds on this one")
	case *instructions.CopyCommand:
		if c.Parents {
			return errUnsupported("--parents", "copy each directory separately")
		}
	case *instructions.AddCommand:
		if slices.ContainsFunc(c.SourcePaths, isGitRepository) {
			return errUnsupported("a git repository", "use RUN git clone")
		}
	case *instructions.RunCommand:
		return validateRun(c)
	}
	return nil
}

func isGitRepository(source string) bool {
	withoutRef, _, _ := strings.Cut(source, "#")
	return strings.HasPrefix(source, "git@") || strings.Contains(source, "://") && strings.HasSuffix(withoutRef, ".git")
}

func validateRun(c *instructions.RunCommand) error {
	if instructions.GetNetwork(c) == instructions.NetworkHost {
		return errUnsupported("--network=host", "remove the option, and allow the hosts that the step needs with --allow")
	}
	if instructions.GetSecurity(c) == instructions.SecurityInsecure || len(instructions.GetDevices(c)) > 0 {
		return errUnsupported("--security=insecure or --device", "remove the option")
	}

	// BuildKit parses a mount's options only when it expands them, so they are expanded to themselves here.
	unchanged := func(word string) (string, error) { return word, nil }
	if err := c.Expand(unchanged); err != nil {
		return nil //nolint:nilerr // An option has a variable. The builder validates the mounts once they are expanded.
	}
	return ValidateMounts(c)
}

// ValidateMounts accepts only cache and tmpfs mounts. The instruction must have been expanded.
func ValidateMounts(c *instructions.RunCommand) error {
	for _, mount := range instructions.GetMounts(c) {
		if mount.Type == instructions.MountTypeSecret || mount.Type == instructions.MountTypeSSH {
			return errUnsupported("--mount=type="+string(mount.Type),
				"grant the build a secret with --secret; the gateway adds it to requests, so it never enters the build")
		}
		if mount.Type == instructions.MountTypeBind || mount.From != "" {
			return errUnsupported("--mount=type=bind, or a mount with from=,", "use COPY")
		}
	}
	return nil
}

func errUnsupported(feature, hint string) error {
	return errdefs.New(errdefs.Invalid, "%s is not supported", feature).WithHint("%s", hint)
}
