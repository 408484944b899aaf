package templates

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/sys/shell"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxDescription = 1024

func resourcesOf(settings paddock.TemplateSettings) sandbox.Resources {
	return sandbox.Resources{
		CPUs:      settings.CPUs,
		Memory:    int64(settings.Memory),
		Disk:      int64(settings.Disk),
		Processes: settings.Processes,
	}
}

// validateSettings checks a template's settings. largest has the most resources that a sandbox can have.
func validateSettings(settings paddock.TemplateSettings, largest sandbox.Resources) error {
	if len(settings.Description) > maxDescription || len(settings.Start)+len(settings.Ready) > sandbox.MaxString {
		return errdefs.New(errdefs.TooLarge, "the description, the start command or the ready command is too long").
			WithHint("shorten the description, or move a long command into a script in the image")
	}
	if settings.Cwd != "" && !path.IsAbs(settings.Cwd) {
		return errdefs.New(errdefs.Invalid, "the cwd is not an absolute path").WithHint("start the path with /")
	}
	if strings.ContainsRune(settings.Cwd+settings.User+settings.Start+settings.Ready, 0) {
		return errdefs.New(errdefs.Invalid, "the cwd, the user or a command contains a NUL byte").
			WithHint("remove that byte")
	}
	if settings.UseCmd && settings.Start != "" {
		return errdefs.New(errdefs.Invalid, "a start command and use_cmd cannot be combined").
			WithHint("give only one of them")
	}
	for language := range settings.Warm {
		if !sandbox.IsLanguage(language) {
			return errdefs.New(errdefs.Invalid, "there is no kernel to keep warm for the language %.40q", language).
				WithHint("choose from: %s", strings.Join(sandbox.Languages, ", "))
		}
	}
	if err := sandbox.ValidateEnv(settings.Env); err != nil {
		return err
	}
	return resourcesOf(settings).WithDefaults(image.DefaultResources.ClampTo(largest)).Validate(largest)
}

// applySettings names a manifest, and overrides what it inherited from its base with the settings that are given.
func applySettings(manifest *image.Manifest, name string, settings paddock.TemplateSettings) {
	if manifest.Name != name {
		manifest.Name = name
		manifest.Description = "" // It described the base.
	}
	manifest.Description = cmp.Or(settings.Description, manifest.Description)
	manifest.User = cmp.Or(settings.User, manifest.User)
	manifest.Cwd = cmp.Or(settings.Cwd, manifest.Cwd)
	manifest.Resources = resourcesOf(settings).WithDefaults(manifest.Resources)
	manifest.Registries = nil
	manifest.Env = merge(manifest.Env, settings.Env)
	manifest.Warm = merge(manifest.Warm, settings.Warm)

	// The inherited ready command tests the inherited start command, so a new start command replaces both.
	if settings.UseCmd {
		manifest.Start = shell.Command(slices.Concat(manifest.Entrypoint, manifest.Cmd))
		manifest.Ready = healthScript(manifest.Health)
	} else if settings.Start != "" {
		manifest.Start = sandbox.NormalizeScript(settings.Start)
		manifest.Ready = ""
	}
	manifest.Ready = cmp.Or(sandbox.NormalizeScript(settings.Ready), manifest.Ready)
}

// healthScript converts an image's health check, which is ["CMD", ARG...], ["CMD-SHELL", SCRIPT] or ["NONE"].
func healthScript(check []string) string {
	if len(check) < 2 {
		return ""
	}
	if check[0] == "CMD" {
		return shell.Command(check[1:])
	}
	return check[1]
}

// merge returns a new map, because the inherited map is shared with the base's manifest.
func merge(inherited, overrides map[string]string) map[string]string {
	merged := map[string]string{}
	maps.Copy(merged, inherited)
	maps.Copy(merged, overrides)
	return merged
}
