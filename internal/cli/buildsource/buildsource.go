// Package buildsource finds and uploads the local files that the CLI's `paddock template build` needs: a Dockerfile or
// devcontainer.json with its build context, or an image archive.
package buildsource

import (
	"cmp"
	"encoding/json"
	jsonv2 "encoding/json/v2"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/model/userjson"
	"github.com/paddock-run/paddock/internal/storage/image/devcontainer"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// definitionFiles are the files that can define a build, in the order in which a directory is searched for them.
var definitionFiles = []string{
	"Dockerfile", "dockerfile", "Containerfile",
	".devcontainer/devcontainer.json", ".devcontainer.json", "devcontainer.json",
}

// Source is a build request together with the local paths that have yet to be uploaded for it.
type Source struct {
	request paddock.BuildRequest

	// Each of these paths is empty if the build does not need it.
	definition   string // the Dockerfile or devcontainer.json; "-" is stdin
	contextDir   string
	workspaceDir string // the project that a dev container includes
	imageArchive string // a tar file or an OCI layout

	// localFeatures has the directory of each of a dev container's local features, by its ID.
	localFeatures map[string]string
	// baseImages are the images and features that the build may pull.
	baseImages []string
}

// Find works out what kind of source path is, and reads the build's definition. The request has the values of the
// flags, and file is the value of --file. Both path and file may be empty.
func Find(request paddock.BuildRequest, path, file string) (*Source, error) {
	s := &Source{request: request, definition: file}
	if request.Image != "" || request.Sandbox != "" {
		if path != "" || file != "" {
			return nil, exit.Usagef("give only one of PATH, --image and --sandbox")
		}
		s.baseImages = []string{request.Image}
		return s, nil
	}
	if err := s.locate(cmp.Or(path, ".")); err != nil {
		return nil, err
	}
	if s.imageArchive != "" {
		return s, nil
	}
	if err := s.readDefinition(); err != nil {
		return nil, err
	}
	parsed, err := dockerfile.Parse(s.request.Dockerfile, s.request.Args)
	if err != nil {
		return nil, err
	}
	s.baseImages = append(s.baseImages, parsed.Images()...)
	return s, nil
}

// locate sets either imageArchive, or definition and contextDir.
func (s *Source) locate(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}

	switch {
	case info.IsDir() && s.definition != "":
		s.contextDir = path
	case firstExistingFile(path, "oci-layout") != "" || (!info.IsDir() && isImageArchive(path)):
		s.imageArchive = path
	case !info.IsDir():
		s.definition = path
		s.contextDir = filepath.Dir(path)
	default:
		s.definition = firstExistingFile(path, definitionFiles...)
		s.contextDir = path
		if s.definition == "" {
			return fmt.Errorf("%s has no Dockerfile or devcontainer.json; "+
				"name one with --file, or build from --image or --sandbox", path)
		}
	}
	return nil
}

func firstExistingFile(dir string, names ...string) string {
	for _, name := range names {
		path := filepath.Join(dir, name)
		if info, err := os.Stat(path); err == nil && !info.IsDir() {
			return path
		}
	}
	return ""
}

func isImageArchive(name string) bool {
	file, err := os.Open(name)
	if err != nil {
		return false
	}
	defer file.Close()
	return unpack.IsArchive(file)
}

func (s *Source) readDefinition() error {
	var err error
	if s.definition == "-" {
		s.request.Dockerfile, err = textfile.ReadFrom(os.Stdin, "stdin")
		return err
	}
	if strings.EqualFold(filepath.Ext(s.definition), ".json") {
		return s.readDevcontainer()
	}

	s.request.Dockerfile, err = textfile.Read(s.definition)
	if err != nil {
		return err
	}
	return s.readTemplateJSON(filepath.Join(filepath.Dir(s.definition), "template.json"))
}

// readTemplateJSON reads the optional file of default settings beside a Dockerfile.
func (s *Source) readTemplateJSON(name string) error {
	text, err := textfile.Read(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}

	var defaults paddock.TemplateSettings
	if err := userjson.UnmarshalFile(text, &defaults, jsonv2.RejectUnknownMembers(true)); err != nil {
		return fmt.Errorf("%s, %w", name, err)
	}
	return s.applyDefaults(defaults)
}

func (s *Source) readDevcontainer() error {
	container, err := devcontainer.Read(s.definition)
	if err != nil {
		return err
	}

	maps.Copy(container.Args, s.request.Args)
	s.request.Args = container.Args
	s.request.Dockerfile = container.Dockerfile
	s.request.Devcontainer = container.Config
	s.request.Target = cmp.Or(s.request.Target, container.Target)
	s.localFeatures = container.LocalFeatures
	s.baseImages = container.RemoteFeatures
	s.definition = container.Path
	s.contextDir = container.Context
	s.workspaceDir = container.Workspace

	defaults := paddock.TemplateSettings{Description: container.Description, CPUs: container.CPUs}
	if container.Memory != "" {
		if err := defaults.Memory.UnmarshalText([]byte(container.Memory)); err != nil {
			return fmt.Errorf("the dev container's memory: %w", err)
		}
	}
	if container.Disk != "" {
		if err := defaults.Disk.UnmarshalText([]byte(container.Disk)); err != nil {
			return fmt.Errorf("the dev container's storage: %w", err)
		}
	}
	return s.applyDefaults(defaults)
}

// applyDefaults gives the request the settings that its flags left unset.
func (s *Source) applyDefaults(defaults paddock.TemplateSettings) error {
	// The JSON form leaves out unset fields, so decoding it over the defaults overrides only what the flags set.
	fromFlags, err := json.Marshal(s.request.TemplateSettings)
	if err != nil {
		return fmt.Errorf("encode the template's settings: %w", err)
	}
	if s.request.Start != "" {
		defaults.UseCmd = false // --start replaces either way of starting a process
	}
	if err := json.Unmarshal(fromFlags, &defaults); err != nil {
		return fmt.Errorf("merge the template's settings: %w", err)
	}
	s.request.TemplateSettings = defaults
	return nil
}
