package image

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
)

// Latest is the tag that a name without a tag stands for.
const Latest = "latest"

const (
	maxTags = 32
	// minDigestPrefix is the length of the shortest digest prefix that can name a version.
	minDigestPrefix = 12
)

// Reference names a version of a template. It is written as NAME, NAME:TAG or NAME@DIGEST.
type Reference struct {
	Name string
	Tag  string
	// Digest may be a prefix of a digest.
	Digest string
}

// ParseReference splits a reference. For malformed text it returns the zero Reference, which matches no template.
func ParseReference(text string) Reference {
	rest, digest, hasDigest := strings.Cut(text, "@")
	name, tag, hasTag := strings.Cut(rest, ":")
	digest = strings.TrimPrefix(digest, "sha256:")
	if hasDigest && len(digest) < minDigestPrefix || hasTag && tag == "" {
		return Reference{}
	}
	return Reference{Name: name, Tag: tag, Digest: digest}
}

// WithHarness returns the name of a template with a harness added.
func WithHarness(template, harness string) string { return template + "+" + harness }

// ValidateTag accepts the tags that an OCI registry accepts.
func ValidateTag(tag string) error {
	// The pattern is compiled here, and not at startup, because every runner links this package.
	if ok, _ := regexp.MatchString(`^\w[\w.-]{0,127}$`, tag); !ok {
		return errdefs.New(errdefs.Invalid, "%.80q is not a valid tag", tag).
			WithHint("use up to 128 letters, digits, dots, dashes and underscores")
	}
	return nil
}

// ParseNameAndTags validates the NAME[:TAG] of a new version, and its extra tags. It returns the name and all the tags
// without duplicates, starting with the tag in text.
func ParseNameAndTags(text string, extraTags []string) (name string, tags []string, err error) {
	if len(extraTags) > maxTags {
		return "", nil, errdefs.New(errdefs.Invalid, "%d tags are too many", len(extraTags)).
			WithHint("give at most %d", maxTags)
	}
	name, firstTag, _ := strings.Cut(text, ":")
	if err := sandbox.ValidateName("template", name); err != nil {
		return "", nil, err
	}

	for _, tag := range slices.Concat([]string{cmp.Or(firstTag, Latest)}, extraTags) {
		if err := ValidateTag(tag); err != nil {
			return "", nil, err
		}
		if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return name, tags, nil
}
