package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"

	"github.com/tailscale/hujson"

	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/textfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// source is what a build takes from this machine.
type source struct {
	request paddock.BuildRequest
	// file is the Dockerfile. Each of the others is a path, or empty.
	file, context, workspace, image string
	// images are the names that may be pulled.
	images []string
}

func firstFile(dir string, names ...string) string {
	for _, name := range names {
		if info, err := os.Stat(filepath.Join(dir, name)); err == nil && !info.IsDir() {
			return filepath.Join(dir, name)
		}
	}
	return ""
}

func isImageArchive(name string) bool {
	f, err := os.Open(name)
	if err != nil {
		return false
	}
	defer f.Close()
	return unpack.IsArchive(f)
}

// find works out what kind of source a path is, and reads it.
func (s *source) find(path string) error {
	if r := &s.request; r.Image != "" || r.Sandbox != "" {
		s.images = []string{r.Image}
		if path != "" || s.file != "" {
			return usagef("give one of PATH, --image and --sandbox")
		}
		return nil
	}
	info, err := os.Stat(cmp.Or(path, "."))
	s.context = cmp.Or(path, ".")
	switch {
	case err != nil:
		return err
	case info.IsDir() && s.file != "":
	case firstFile(path, "oci-layout") != "" || !info.IsDir() && isImageArchive(path):
		s.image = path
		s.context = ""
		return nil
	case !info.IsDir():
		s.file = path
		s.context = filepath.Dir(path)
	default:
		s.file = firstFile(s.context, "Dockerfile", "dockerfile", "Containerfile", ".devcontainer/devcontainer.json", ".devcontainer.json", "devcontainer.json")
	}
	switch {
	case s.file == "":
		return fmt.Errorf("%s has no Dockerfile or devcontainer.json; name one with --file, or build from --image or --sandbox", s.context)
	case s.file == "-":
		s.request.Dockerfile, err = textfile.ReadFrom(os.Stdin, "stdin")
	case strings.EqualFold(filepath.Ext(s.file), ".json"):
		err = s.readDevcontainer()
	default:
		if s.request.Dockerfile, err = textfile.Read(s.file); err == nil {
			err = s.readSettings(filepath.Join(filepath.Dir(s.file), "template.json"))
		}
	}
	if err != nil {
		return err
	}
	dockerfile, err := dockerfile.Parse(s.request.Dockerfile, s.request.Args)
	if err == nil {
		s.images = dockerfile.Images()
	}
	return err
}

// defaults gives the request some settings, where its flags have not.
func (s *source) defaults(settings paddock.TemplateSettings) error {
	flagged, err := json.Marshal(s.request.TemplateSettings)
	s.request.TemplateSettings = settings
	if s.request.UseCmd && bytes.Contains(flagged, []byte(`"start":`)) {
		s.request.UseCmd = false
	}
	return errors.Join(err, json.Unmarshal(flagged, &s.request.TemplateSettings))
}

func (s *source) readSettings(file string) error {
	text, err := textfile.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	var settings paddock.TemplateSettings
	standard, err := hujson.Standardize([]byte(text + "\n"))
	if decoder := json.NewDecoder(bytes.NewReader(standard)); err == nil {
		decoder.DisallowUnknownFields()
		err = decoder.Decode(&settings)
	}
	if err != nil {
		return fmt.Errorf("%s: %w; see docs/templates.md for what it may hold", file, err)
	}
	return s.defaults(settings)
}

func (s *source) readDevcontainer() error {
	d, err := dockerfile.Devcontainer(s.file)
	if err != nil {
		return err
	}
	maps.Copy(d.Args, s.request.Args)
	s.request.Dockerfile, s.request.Args, s.file, s.context, s.workspace = d.Dockerfile, d.Args, d.Path, d.Context, d.Workspace
	settings := paddock.TemplateSettings{Description: d.Description, Start: d.Start, CPUs: d.CPUs}
	for text, size := range map[*string]*paddock.Size{&d.Memory: &settings.Memory, &d.Disk: &settings.Disk} {
		if *text != "" {
			err = errors.Join(err, size.UnmarshalText([]byte(*text)))
		}
	}
	return cmp.Or(err, s.defaults(settings))
}

// upload sends the files, and adds the logins of the registries that the build names and no others.
func (s *source) upload(ctx context.Context, client *paddock.Client) (err error) {
	r := &s.request
	r.Registries = map[string]paddock.RegistryLogin{}
	for _, image := range s.images {
		if registry := oci.Registry(image); registry != "" {
			if login, err := oci.LocalLogin(registry); err != nil {
				fmt.Fprintf(os.Stderr, "paddock: going on with no login for %s: %v\n", registry, err)
			} else if *login != (oci.Login{}) {
				r.Registries[registry] = paddock.RegistryLogin{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken}
			}
		}
	}
	if s.image != "" {
		r.Archive, err = uploadImage(ctx, client, s.image)
	}
	if s.context != "" && err == nil {
		r.Context, err = uploadFolder(ctx, client, s.context, s.file)
	}
	if s.workspace != "" && err == nil {
		r.Contexts = map[string]string{}
		r.Contexts[dockerfile.WorkspaceContext], err = uploadFolder(ctx, client, s.workspace, "")
	}
	return err
}

func uploadFolder(ctx context.Context, client *paddock.Client, dir, file string) (string, error) {
	ignored, err := dockerfile.Ignorer(dir, file)
	if err != nil {
		return "", err
	}
	return client.Upload(ctx, func(w io.Writer) error { return archive.PackExcept(w, dir, ignored) })
}
