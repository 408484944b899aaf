package dockerfile

import (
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
		return validateChmod(c.Chmod)
	case *instructions.AddCommand:
		return validateAdd(c)
	case *instructions.RunCommand:
		return validateRun(c)
	}
	return nil
}

// hasVariable reports whether a word can only be validated by the builder, once it is expanded.
func hasVariable(word string) bool { return strings.Contains(word, "$") }

func validateChmod(text string) error {
	if hasVariable(text) {
		return nil
	}
	_, err := ParseChmod(text)
	return err
}

func validateAdd(c *instructions.AddCommand) error {
	for _, source := range c.SourcePaths {
		if _, _, err := ParseGitSource(source); err != nil && !hasVariable(source) {
			return err
		}
	}
	return validateChmod(c.Chmod)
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

// ValidateMounts refuses an SSH mount. The instruction must have been expanded.
func ValidateMounts(c *instructions.RunCommand) error {
	for _, mount := range instructions.GetMounts(c) {
		if mount.Type == instructions.MountTypeSSH {
			return errUnsupported("--mount=type=ssh", "use HTTPS, and grant the build a token with --secret")
		}
	}
	return nil
}

func errUnsupported(feature, hint string) error {
	return errdefs.New(errdefs.Invalid, "%s is not supported", feature).WithHint("%s", hint)
}
