package buildsource

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/paddock-run/paddock/internal/cli/cmdline"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// Upload sends the local files to the server, and returns the finished request.
func (s *Source) Upload(ctx context.Context, client *paddock.Client) (*paddock.BuildRequest, error) {
	request := s.request
	request.Registries = registryLogins(s.baseImages)

	var err error
	if s.imageArchive != "" {
		request.Archive, err = UploadImage(ctx, client, s.imageArchive)
		if err != nil {
			return nil, err
		}
	}
	if s.contextDir != "" {
		request.Context, err = uploadDirectory(ctx, client, s.contextDir, s.definition)
		if err != nil {
			return nil, err
		}
	}
	if s.workspaceDir != "" {
		request.Contexts, err = s.uploadDevcontainer(ctx, client)
		if err != nil {
			return nil, err
		}
	}
	return &request, nil
}

// registryLogins returns this machine's Docker logins for the registries of the given images. The server never sees the
// logins for other registries.
func registryLogins(images []string) map[string]paddock.RegistryLogin {
	logins := map[string]paddock.RegistryLogin{}
	for _, name := range images {
		registry := oci.Registry(name)
		if registry == "" {
			continue
		}

		login, err := oci.LocalLogin(registry)
		if err != nil {
			fmt.Fprintf(os.Stderr, "paddock: continuing without a login for %s: %v\n", registry, err)
			continue
		}
		if *login != (oci.Login{}) {
			logins[registry] = paddock.RegistryLogin{
				Username:      login.Username,
				Password:      login.Password,
				IdentityToken: login.IdentityToken,
				RegistryToken: login.RegistryToken,
			}
		}
	}
	return logins
}

// uploadDirectory sends dir, except for what the .dockerignore of the directory or of the Dockerfile excludes.
func uploadDirectory(ctx context.Context, client *paddock.Client, dir, dockerfilePath string) (string, error) {
	ignored, err := dockerfile.LoadIgnoreFile(dir, dockerfilePath)
	if err != nil {
		return "", err
	}
	return client.Upload(ctx, func(w io.Writer) error { return archive.PackExcept(w, dir, ignored) })
}

// UploadImage sends an image's tar file or OCI layout, and returns the upload's ID. The name "-" is stdin.
func UploadImage(ctx context.Context, client *paddock.Client, name string) (string, error) {
	file := os.Stdin
	if name != "-" {
		var err error
		file, err = os.Open(name)
		if err != nil {
			return "", cmdline.LocalPathError("the image", err)
		}
		defer file.Close()
	}

	// The SDK calls this function again if it has to retry the upload.
	isRetry := false
	return client.Upload(ctx, func(w io.Writer) error {
		if info, err := file.Stat(); err == nil && info.IsDir() {
			return archive.Pack(w, name)
		}
		if _, err := file.Seek(0, io.SeekStart); err != nil && isRetry {
			return errors.New("the connection broke, and a pipe cannot be read again; upload from a file instead")
		}
		isRetry = true
		if _, err := io.Copy(w, file); err != nil {
			return fmt.Errorf("upload the image: %w", err)
		}
		return nil
	})
}
