package templates

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/recipe"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const maxDescription = 1024

func shapeOf(settings paddock.TemplateSettings) sandbox.Shape {
	return sandbox.Shape{CPUs: settings.CPUs, Memory: int64(settings.Memory), Disk: int64(settings.Disk), Processes: settings.Processes}
}

func checkSettings(settings paddock.TemplateSettings, largest sandbox.Shape) error {
	switch {
	case len(settings.Description) > maxDescription || len(settings.Start)+len(settings.Ready) > sandbox.MaxString:
		return fault.New(fault.TooLarge, "the description, or the start or ready command, is too long").Next("put a long command in a script in the image")
	case settings.Cwd != "" && !path.IsAbs(settings.Cwd) || strings.ContainsRune(settings.Cwd+settings.User+settings.Start+settings.Ready, 0):
		return fault.New(fault.Invalid, "the cwd is not an absolute path, or a setting holds a NUL byte").Next("correct it")
	case settings.UseCmd && settings.Start != "":
		return fault.New(fault.Invalid, "there is both a start command and use_cmd").Next("give one of them")
	}
	for language := range settings.Warm {
		if !sandbox.IsLanguage(language) {
			return fault.New(fault.Invalid, "%.40q cannot be kept warm", language).Next("choose from: %s", strings.Join(sandbox.Languages, ", "))
		}
	}
	return cmp.Or(sandbox.CheckEnv(settings.Env), shapeOf(settings).Or(template.DefaultShape.Within(largest)).Check(largest))
}

// settle names a manifest, and lays some settings over what it has inherited.
func settle(m *template.Manifest, name string, settings paddock.TemplateSettings) {
	if m.Name != name {
		m.Name, m.Description = name, ""
	}
	m.Description, m.User, m.Cwd = cmp.Or(settings.Description, m.Description), cmp.Or(settings.User, m.User), cmp.Or(settings.Cwd, m.Cwd)
	m.Shape, m.Registries = shapeOf(settings).Or(m.Shape), nil
	merged := func(under, over map[string]string) map[string]string {
		all := map[string]string{}
		maps.Copy(all, under)
		maps.Copy(all, over)
		return all
	}
	m.Env, m.Warm = merged(m.Env, settings.Env), merged(m.Warm, settings.Warm)
	if settings.UseCmd {
		m.Start, m.Ready = recipe.Script(slices.Concat(m.Entrypoint, m.Cmd)), ""
		if len(m.Health) > 1 && m.Health[0] == "CMD" {
			m.Ready = recipe.Script(m.Health[1:])
		} else if len(m.Health) > 1 {
			m.Ready = m.Health[1]
		}
	} else if settings.Start != "" {
		m.Start, m.Ready = sandbox.FromWindows(settings.Start), ""
	}
	m.Ready = cmp.Or(sandbox.FromWindows(settings.Ready), m.Ready)
}
