package templates

import (
	"context"
	"crypto/sha256"
	"fmt"
	"time"

	"github.com/paddock-run/paddock/internal/control/lifecycle"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

// pullRetention is how long a pulled image stays in the server's home after its last use.
const pullRetention = 7 * 24 * time.Hour

// resolve returns the template of a name, or else pulls the image of that name.
func (j *job) resolve(ctx context.Context, name string) (*image.Manifest, error) {
	status, err := j.service.Prepare(ctx, j.caller, name)
	if errdefs.Is(err, errdefs.TemplateNotFound) {
		return j.pull(ctx, name)
	}
	return &status.Manifest, err
}

// pull returns an image from a registry. It caches the layers for the team, but always asks the registry for the
// image's digest, so a team that loses its login also loses the image.
func (j *job) pull(ctx context.Context, name string) (*image.Manifest, error) {
	registry := j.registryClient()
	digest, err := registry.Resolve(ctx, name)
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(j.log, "Digest:", digest)

	images := j.service.Builder.Images
	key := fmt.Sprintf("%s%.16x", pullKeyPrefix(j.caller.Team), sha256.Sum256([]byte(digest)))
	manifest, _ := images.Load(key)
	if manifest == nil {
		img, err := registry.Pull(ctx, name, digest)
		if err != nil {
			return nil, err
		}
		if manifest, err = j.convert(img); err != nil {
			return nil, err
		}
	}
	// Saving a cached manifest again renews its retention.
	return manifest, images.Save(key, manifest)
}

// registryClient returns a client that has the request's logins, and obeys the build's rules for pulls.
func (j *job) registryClient() *oci.Client {
	logins := map[string]oci.Login{}
	for host, login := range j.req.Registries {
		logins[host] = oci.Login{
			Username:      login.Username,
			Password:      login.Password,
			IdentityToken: login.IdentityToken,
			RegistryToken: login.RegistryToken,
		}
	}
	return oci.NewClient(logins, policyTransport{job: j, isPull: true})
}

// pullKeyPrefix starts the cache key of every image that a team has pulled.
func pullKeyPrefix(team string) string { return team + "-" }

// importArchive returns the image in the request's uploaded archive.
func (j *job) importArchive(ctx context.Context) (*image.Manifest, error) {
	files, err := j.service.Builder.NewTree()
	if err != nil {
		return nil, err
	}
	defer files.Close()
	if err := j.service.readUpload(ctx, j.caller.Team, j.req.Archive, files.Add); err != nil {
		return nil, err
	}

	img, err := oci.Open(files)
	if err != nil {
		return nil, err
	}
	return j.convert(img)
}

// convert turns a container image into a template's manifest and image.
func (j *job) convert(img *oci.Image) (*image.Manifest, error) {
	manifest, err := img.Manifest()
	if err != nil {
		return nil, err
	}
	manifest.Image, err = j.service.Builder.MakeImage(func(tree *unpack.Tree) error { return img.Unpack(tree, j.log) })
	if err != nil {
		return nil, err
	}
	return manifest, nil
}

// captureSandbox returns the template of the request's sandbox, and a snapshot of the sandbox's current files. The
// snapshot is nil if the sandbox has changed nothing.
func (j *job) captureSandbox(ctx context.Context) (*image.Manifest, *sandbox.Snapshot, error) {
	target := sandboxes.Target{Caller: j.caller, Ref: j.req.Sandbox}
	box, files, err := j.service.Lifecycle.CurrentFiles(ctx, target, lifecycle.Pin{Owner: j.id, For: builder.Timeout})
	if err != nil {
		return nil, nil, err
	}
	template, err := sandboxes.TemplateOf(box)
	return template, files, err
}
