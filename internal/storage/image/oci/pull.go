package oci

import (
	"context"
	"errors"
	"fmt"
	"io"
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

// Client reads from registries.
type Client struct {
	logins map[string]Login
	via    http.RoundTripper
}

// NewClient returns a client with logins that are keyed by registry host. Every request goes through via, including
// redirects and token requests.
func NewClient(logins map[string]Login, via http.RoundTripper) *Client {
	return &Client{logins: logins, via: via}
}

func (c *Client) prepare(ctx context.Context, imageName string) (name.Reference, []remote.Option, error) {
	ref, err := name.ParseReference(imageName)
	if err != nil {
		return nil, nil, errdefs.New(errdefs.Invalid, "%.200q is neither a template nor an image's name", imageName).
			WithHint("write an image's name like python:3.13-slim")
	}
	return ref, []remote.Option{
		remote.WithContext(ctx),
		remote.WithAuth(loginFor(ref, c.logins)),
		remote.WithTransport(c.via),
		remote.WithPlatform(hostPlatform),
	}, nil
}

// Resolve returns the digest that an image's name stands for at present, which proves that the logins give access to
// the image. It asks by HEAD, which Docker Hub does not count as a pull.
func (c *Client) Resolve(ctx context.Context, imageName string) (string, error) {
	ref, options, err := c.prepare(ctx, imageName)
	if err != nil {
		return "", err
	}
	if found, err := remote.Head(ref, options...); err == nil {
		return found.Digest.String(), nil
	}
	// A registry need not tell the digest in answer to HEAD, and only a GET's refusal has a body with the reason.
	found, err := remote.Get(ref, options...)
	if err != nil {
		return "", errPull(imageName, err)
	}
	return found.Digest.String(), nil
}

// Pull fetches the manifest and the configuration of the image that Resolve has found. The layers are downloaded when
// the image is unpacked.
func (c *Client) Pull(ctx context.Context, imageName, digest string) (*Image, error) {
	ref, options, err := c.prepare(ctx, imageName)
	if err != nil {
		return nil, err
	}
	found, err := remote.Image(ref.Context().Digest(digest), options...)
	if err != nil {
		return nil, errPull(imageName, err)
	}
	img, err := describeRemote(found)
	if err != nil {
		return nil, errPull(imageName, err)
	}
	return img, nil
}

// OpenArtifact returns the content of an artifact that has a single layer, such as a dev container's feature.
func (c *Client) OpenArtifact(ctx context.Context, artifactName string) (io.ReadCloser, error) {
	ref, options, err := c.prepare(ctx, artifactName)
	if err != nil {
		return nil, err
	}
	found, err := remote.Image(ref, options...)
	if err != nil {
		return nil, errPull(artifactName, err)
	}
	layers, err := found.Layers()
	if err != nil {
		return nil, errPull(artifactName, err)
	}
	if len(layers) != 1 {
		return nil, errPull(artifactName, fmt.Errorf("it has %d layers instead of one", len(layers)))
	}
	content, err := layers[0].Compressed()
	if err != nil {
		return nil, errPull(artifactName, err)
	}
	return content, nil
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
	config, err := found.ConfigFile()
	if err != nil {
		return nil, fmt.Errorf("read the configuration: %w", err)
	}
	layers, err := found.Layers()
	if err != nil {
		return nil, fmt.Errorf("list the layers: %w", err)
	}

	img := &Image{config: config}
	for _, layer := range layers {
		img.layers = append(img.layers, layer.Compressed)
	}
	return img, nil
}

func errPull(imageName string, err error) error {
	hint := "check the image's name and the server's network"
	refusal, ok := errors.AsType[*transport.Error](err)
	if ok && refusal.StatusCode == http.StatusTooManyRequests {
		hint = "the registry's limit on pulls is used up; wait, or sign in with `docker login`"
	} else if ok && refusal.StatusCode < http.StatusInternalServerError {
		hint = "check the image's name and tag; for a private image, sign in with `docker login`"
	}
	return errdefs.New(errdefs.TemplateFailed, "cannot pull %.200s: %.600s", imageName, err.Error()).WithHint("%s", hint)
}
