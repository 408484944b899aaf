package oci

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

const maxJSON = 4 << 20

func errArchive(format string, args ...any) error {
	return errdefs.New(errdefs.Invalid, "the file is not a whole image: %s", fmt.Sprintf(format, args...)).
		WithHint("give an OCI layout, or what `docker save` or `paddock template export` writes")
}

type archive struct{ *unpack.Tree }

// Open reads the first image for this platform out of an OCI layout, or out of what `docker save` writes.
func Open(files *unpack.Tree) (*Image, error) {
	a := archive{files}
	image := &Image{}
	locate := a.inLayout
	if a.Open("manifest.json") != nil {
		locate = a.inSaved
	}
	config, layers, err := locate()
	if err != nil {
		return nil, err
	}
	for _, layer := range layers {
		image.layers = append(image.layers, func() (io.ReadCloser, error) {
			content, err := a.verified(layer)
			return io.NopCloser(content), err
		})
	}
	if err = a.decode(config, &image.config); err == nil && image.config == nil {
		err = errArchive("its configuration is empty")
	}
	return image, err
}

var digestInName = regexp.MustCompile(`(?:sha256[:/])([0-9a-f]{64})$`)

// verified holds a file to the digest in its name, if there is one.
func (a archive) verified(name string) (*io.SectionReader, error) {
	content := a.Open(name)
	if content == nil {
		return nil, errArchive("it has no %.100s", name)
	}
	if match := digestInName.FindStringSubmatch(name); match != nil {
		sum := sha256.New()
		if _, err := io.Copy(sum, a.Open(name)); err != nil {
			return nil, err
		} else if fmt.Sprintf("%x", sum.Sum(nil)) != match[1] {
			return nil, errArchive("%s does not match its digest", name)
		}
	}
	return content, nil
}

func (a archive) decode(name string, into any) error {
	content, err := a.verified(name)
	if err != nil {
		return err
	} else if err := json.NewDecoder(io.LimitReader(content, maxJSON)).Decode(into); err != nil {
		return errArchive("%.100s: %v", name, err)
	}
	return nil
}

func (a archive) inSaved() (config string, layers []string, err error) {
	var images []struct {
		Config string
		Layers []string
	}
	if err := a.decode("manifest.json", &images); err != nil {
		return "", nil, err
	} else if len(images) != 1 {
		return "", nil, errArchive("it holds %d images, and not one", len(images))
	}
	return images[0].Config, images[0].Layers, nil
}

func blob(digest v1.Hash) string { return "blobs/" + digest.Algorithm + "/" + digest.Hex }

func (a archive) inLayout() (config string, layers []string, err error) {
	const deepest = 4
	name := "index.json"
	for range deepest {
		var document struct {
			Manifests, Layers []v1.Descriptor
			Config            *v1.Descriptor
		}
		if err := a.decode(name, &document); err != nil {
			return "", nil, err
		}
		for _, layer := range document.Layers {
			layers = append(layers, blob(layer.Digest))
		}
		if document.Config != nil {
			return blob(document.Config.Digest), layers, nil
		}
		fitting := slices.DeleteFunc(document.Manifests, func(d v1.Descriptor) bool { return d.Platform != nil && !d.Platform.Satisfies(platform) })
		if len(fitting) == 0 {
			break
		}
		name = blob(fitting[0].Digest)
	}
	return "", nil, errArchive("it has none for %s", platform)
}
