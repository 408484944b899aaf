package oci

import (
	"context"
	"errors"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Login is a user's for a registry.
type Login = authn.AuthConfig

// Registry returns the host that an image's name points to, or "" if it is no such name.
func Registry(image string) string {
	ref, err := name.ParseReference(image)
	if err != nil {
		return ""
	}
	return ref.Context().RegistryStr()
}

// LocalLogin returns what the user's Docker configuration has for a registry.
func LocalLogin(registry string) (*Login, error) {
	target, err := name.NewRegistry(registry)
	if err != nil {
		return nil, err
	}
	found, err := authn.DefaultKeychain.Resolve(target)
	if err != nil {
		return nil, err
	}
	return found.Authorization()
}

// Pull finds an image in its registry. Every request, of a redirect or for a token too, goes through via.
func Pull(ctx context.Context, image string, logins map[string]Login, via http.RoundTripper) (*Image, error) {
	ref, err := name.ParseReference(image)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is neither a template nor an image's name", image).WithHint("write it like python:3.13-slim")
	}
	login := authn.Anonymous
	for host, given := range logins {
		if registry, err := name.NewRegistry(host); err == nil && registry.RegistryStr() == ref.Context().RegistryStr() {
			login = authn.FromConfig(given)
		}
	}
	found, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuth(login), remote.WithTransport(via), remote.WithPlatform(platform))
	if err != nil {
		return nil, errPull(image, err)
	}
	digest, digestErr := found.Digest()
	config, configErr := found.ConfigFile()
	layers, err := found.Layers()
	if err := errors.Join(digestErr, configErr, err); err != nil {
		return nil, errPull(image, err)
	}
	pulled := &Image{Digest: digest.String(), config: config}
	for _, layer := range layers {
		pulled.layers = append(pulled.layers, layer.Compressed)
	}
	return pulled, nil
}

func errPull(image string, err error) error {
	next := "check its name and the server's network"
	if refusal, ok := errors.AsType[*transport.Error](err); ok && refusal.StatusCode < http.StatusInternalServerError {
		next = "check its name and tag, and if it is private, sign in with `docker login`"
	}
	return errdefs.New(errdefs.TemplateFailed, "cannot pull %.200s: %.600s", image, err.Error()).WithHint("%s", next)
}
