package templates

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/paddock-run/paddock/internal/control/templates/builder"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/devcontainer"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// maxFeatureFile bounds the file in which a feature describes itself.
const maxFeatureFile = 1 << 20

// addDevcontainer fetches a dev container's features, and has the builder apply them and the other settings last.
func (j *job) addDevcontainer(ctx context.Context, work *builder.Job) error {
	fetch := func(ctx context.Context, id string) (contextName, description string, err error) {
		digest, err := j.fetchFeature(ctx, work, id)
		if err != nil {
			return "", "", err
		}
		contextName = "paddock-feature-" + digest[:12]
		work.Contexts[contextName] = digest
		description, err = j.describeFeature(digest)
		return contextName, description, err
	}
	features, err := j.devcontainer.FetchFeatures(ctx, fetch)
	if err != nil {
		return err
	}

	work.Finish = func(built *image.Manifest) (*dockerfile.Dockerfile, error) {
		plan, err := j.devcontainer.Plan(built, features)
		if err != nil {
			return nil, err
		}
		for _, note := range plan.Notes {
			fmt.Fprintln(j.log, note)
		}
		if j.req.Start == "" && !j.req.UseCmd {
			j.req.Start = plan.Start
		}
		return plan.Dockerfile, nil
	}
	return nil
}

// fetchFeature returns the digest of an image of a feature's files.
func (j *job) fetchFeature(ctx context.Context, work *builder.Job, id string) (string, error) {
	if devcontainer.IsLocal(id) {
		if work.Contexts[id] == "" {
			return "", errdefs.New(errdefs.Invalid, "its files were not uploaded").
				WithHint("list it in the features of devcontainer.json")
		}
		return work.Contexts[id], nil
	}

	fmt.Fprintf(j.log, "==> Fetching the feature %.200s\n", id)
	var archive io.ReadCloser
	var err error
	if strings.HasPrefix(id, "https://") {
		archive, err = work.Download(ctx, id)
	} else {
		archive, err = j.registryClient().OpenArtifact(ctx, id)
	}
	if err != nil {
		return "", err
	}
	defer archive.Close()
	return j.service.Builder.MakeImage(func(tree *unpack.Tree) error { return tree.Add(archive) })
}

func (j *job) describeFeature(digest string) (description string, err error) {
	err = j.service.Builder.Snapshots.Host.ReadImage(digest, func(files fs.FS) error {
		file, err := files.Open(devcontainer.FeatureFile)
		if err != nil {
			return err //nolint:wrapcheck // A PathError names the file.
		}
		defer file.Close()
		description, err = textfile.ReadFrom(io.LimitReader(file, maxFeatureFile), devcontainer.FeatureFile)
		return err
	})
	if errors.Is(err, fs.ErrNotExist) {
		return "", errdefs.New(errdefs.Invalid, "it has no %s", devcontainer.FeatureFile).WithHint("check its ID")
	}
	return description, err
}
