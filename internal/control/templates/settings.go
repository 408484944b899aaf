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
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxDescription = 1024

func shapeOf(settings paddock.TemplateSettings) sandbox.Resources {
	return sandbox.Resources{CPUs: settings.CPUs, Memory: int64(settings.Memory), Disk: int64(settings.Disk), Processes: settings.Processes}
}

func checkSettings(settings paddock.TemplateSettings, largest sandbox.Resources) error {
	switch {
	case len(settings.Description) > maxDescription || len(settings.Start)+len(settings.Ready) > sandbox.MaxString:
		return errdefs.New(errdefs.TooLarge, "the description, or the start or ready command, is too long").WithHint("put a long command in a script in the image")
	case settings.Cwd != "" && !path.IsAbs(settings.Cwd) || strings.ContainsRune(settings.Cwd+settings.User+settings.Start+settings.Ready, 0):
		return errdefs.New(errdefs.Invalid, "the cwd is not an absolute path, or a setting holds a NUL byte").WithHint("correct it")
	case settings.UseCmd && settings.Start != "":
		return errdefs.New(errdefs.Invalid, "there is both a start command and use_cmd").WithHint("give one of them")
	}
	for language := range settings.Warm {
		if !sandbox.IsLanguage(language) {
			return errdefs.New(errdefs.Invalid, "%.40q cannot be kept warm", language).WithHint("choose from: %s", strings.Join(sandbox.Languages, ", "))
		}
	}
	return cmp.Or(sandbox.ValidateEnv(settings.Env), shapeOf(settings).WithDefaults(image.DefaultResources.ClampTo(largest)).Validate(largest))
}

// settle names a manifest, and lays some settings over what it has inherited.
func settle(m *image.Manifest, name string, settings paddock.TemplateSettings) {
	if m.Name != name {
		m.Name = name
		m.Description = ""
	}
	m.Description = cmp.Or(settings.Description, m.Description)
	m.User = cmp.Or(settings.User, m.User)
	m.Cwd = cmp.Or(settings.Cwd, m.Cwd)
	m.Resources = shapeOf(settings).WithDefaults(m.Resources)
	m.Registries = nil
	merged := func(under, over map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, under)
		maps.Copy(all, over)
		return all
	}
	m.Env, m.Warm = merged(m.Env, settings.Env), merged(m.Warm, settings.Warm)
	if settings.UseCmd {
		m.Start = dockerfile.ShellQuote(slices.Concat(m.Entrypoint, m.Cmd))
		m.Ready = ""
		if len(m.Health) > 1 && m.Health[0] == "CMD" {
			m.Ready = dockerfile.ShellQuote(m.Health[1:])
		} else if len(m.Health) > 1 {
			m.Ready = m.Health[1]
		}
	} else if settings.Start != "" {
		m.Start = sandbox.NormalizeScript(settings.Start)
		m.Ready = ""
	}
	m.Ready = cmp.Or(sandbox.NormalizeScript(settings.Ready), m.Ready)
}
