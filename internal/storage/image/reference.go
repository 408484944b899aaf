package image

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Latest is the tag of a name that has none.
const Latest = "latest"

const (
	maxTags = 32
	// shortDigest is the least of one that names a version.
	shortDigest = 12
)

// Reference is NAME, NAME:TAG or NAME@DIGEST.
type Reference struct{ Name, Tag, Digest string }

// ParseReference splits one. What is malformed names nothing.
func ParseReference(text string) (ref Reference) {
	rest, digest, pinned := strings.Cut(text, "@")
	name, tag, tagged := strings.Cut(rest, ":")
	digest = strings.TrimPrefix(digest, "sha256:")
	if pinned && len(digest) < shortDigest || tagged && tag == "" {
		return ref
	}
	return Reference{Name: name, Tag: tag, Digest: digest}
}

// WithHarness names a template that has a harness added.
func WithHarness(template, harness string) string { return template + "+" + harness }

// ValidateTag refuses what a registry would.
func ValidateTag(tag string) error {
	if ok, _ := regexp.MatchString(`^\w[\w.-]{0,127}$`, tag); !ok {
		return errdefs.New(errdefs.Invalid, "%.80q cannot be a tag", tag).WithHint("use up to 128 letters, digits, dots, dashes and underscores")
	}
	return nil
}

// ParseNameAndTags reads the NAME[:TAG] of a new version, and its further tags.
func ParseNameAndTags(text string, more []string) (name string, tags []string, err error) {
	name, tag, _ := strings.Cut(text, ":")
	tags = []string{cmp.Or(tag, Latest)}
	err = sandbox.ValidateName("template", name)
	if len(more) > maxTags {
		return "", nil, errdefs.New(errdefs.Invalid, "there are %d tags", len(more)).WithHint("give at most %d", maxTags)
	}
	for _, tag := range slices.Concat(tags, more) {
		err = cmp.Or(err, ValidateTag(tag))
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return name, tags, err
}
