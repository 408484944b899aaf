package oci

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Login is a user's credentials for a registry.
type Login = authn.AuthConfig

// Registry returns the registry host of an image's name, or "" if the name is not valid.
func Registry(imageName string) string {
	ref, err := name.ParseReference(imageName)
	if err != nil {
		return ""
	}
	return ref.Context().RegistryStr()
}

// LocalLogin returns the credentials that the user's Docker configuration has for a registry.
func LocalLogin(host string) (*Login, error) {
	registry, err := name.NewRegistry(host)
	if err != nil {
		return nil, fmt.Errorf("parse the registry's name: %w", err)
	}
	authenticator, err := authn.DefaultKeychain.Resolve(registry)
	if err != nil {
		return nil, fmt.Errorf("read the Docker configuration: %w", err)
	}
	login, err := authenticator.Authorization()
	if err != nil {
		return nil, fmt.Errorf("get the credentials: %w", err)
	}
	return login, nil
}

// Pull fetches an image's manifest and configuration from its registry. The layers are downloaded when the image is
// unpacked. logins is keyed by registry host. Every request goes through via, including redirects and token requests.
func Pull(ctx context.Context, imageName string, logins map[string]Login, via http.RoundTripper) (*Image, error) {
	ref, err := name.ParseReference(imageName)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is neither a template nor an image's name", imageName).
			WithHint("write an image's name like python:3.13-slim")
	}

	found, err := remote.Image(ref,
		remote.WithContext(ctx),
		remote.WithAuth(loginFor(ref, logins)),
		remote.WithTransport(via),
		remote.WithPlatform(hostPlatform),
	)
	if err != nil {
		return nil, errPull(imageName, err)
	}
	img, err := describeRemote(found)
	if err != nil {
		return nil, errPull(imageName, err)
	}
	return img, nil
}

// loginFor compares the hosts in their canonical form, in which docker.io and index.docker.io are equal.
func loginFor(ref name.Reference, logins map[string]Login) authn.Authenticator {
	for host, login := range logins {
		registry, err := name.NewRegistry(host)
		if err == nil && registry.RegistryStr() == ref.Context().RegistryStr() {
			return authn.FromConfig(login)
		}
	}
	return authn.Anonymous
}

func describeRemote(found v1.Image) (*Image, error) {
	digest, err := found.Digest()
	if err != nil {
		return nil, fmt.Errorf("read the digest: %w", err)
	}
	config, err := found.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	layers, err := found.Layers()
	if err != nil {
		return nil, fmt.Errorf("list the layers: %w", err)
	}

	img := &Image{Digest: digest.String(), config: config}
	for _, layer := range layers {
		img.layers = append(img.layers, layer.Compressed)
	}
	return img, nil
}

func errPull(imageName string, err error) error {
	hint := "check the image's name and the server's network"
	refusal, ok := errors.AsType[*transport.Error](err)
	if ok && refusal.StatusCode < http.StatusInternalServerError {
		hint = "check the image's name and tag; for a private image, sign in with `docker login`"
	}
	return errdefs.New(errdefs.TemplateFailed, "cannot pull %.200s: %.600s", imageName, err.Error()).WithHint("%s", hint)
}
