package devcontainer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/userjson"
)

// FeatureFile is the file in which a feature describes itself.
const FeatureFile = "devcontainer-feature.json"

// maxFeatures bounds the features of a dev container, with all that they depend on.
const maxFeatures = 100

// A FetchFunc makes a feature's files a build context. It returns that context's name, which is the same for the same
// files, and the text of the FeatureFile.
type FetchFunc func(ctx context.Context, id string) (contextName, description string, err error)

// Feature is a feature whose files have been fetched, with the values of its options.
type Feature struct {
	id          string
	contextName string
	description featureDescription
	// env has the options as install.sh gets them.
	env map[string]string
	// needs has the features of dependsOn.
	needs []*Feature
}

// featureDescription has the properties of a FeatureFile that Paddock uses.
type featureDescription struct {
	settings

	Options       map[string]struct{ Default string }
	DependsOn     map[string]json.RawMessage
	InstallsAfter []string
	Entrypoint    string
}

// IsLocal reports whether a feature's ID is a path, relative to devcontainer.json.
func IsLocal(id string) bool { return strings.HasPrefix(id, "./") || strings.HasPrefix(id, "../") }

// FetchFeatures returns the features of a dev container and their dependencies, in the order of their installation.
func (c *Config) FetchFeatures(ctx context.Context, fetch FetchFunc) ([]*Feature, error) {
	set := &featureSet{fetch: fetch}
	if _, err := set.addAll(ctx, c.Features); err != nil {
		return nil, err
	}
	return sortFeatures(set.features, c.OverrideFeatureInstallOrder)
}

type featureSet struct {
	fetch    FetchFunc
	features []*Feature
}

func (s *featureSet) addAll(ctx context.Context, wanted map[string]json.RawMessage) ([]*Feature, error) {
	var added []*Feature
	for _, id := range slices.Sorted(maps.Keys(wanted)) {
		if string(wanted[id]) == "false" {
			continue
		}
		feature, err := s.add(ctx, id, wanted[id])
		if err != nil {
			return nil, err
		}
		added = append(added, feature)
	}
	return added, nil
}

// add returns an earlier feature if that has the same files and options.
func (s *featureSet) add(ctx context.Context, id string, options json.RawMessage) (*Feature, error) {
	feature, err := s.load(ctx, id, options)
	if err != nil {
		located := *errdefs.From(err)
		located.Message = fmt.Sprintf("the feature %.200s: %s", id, located.Message)
		return nil, &located
	}
	for _, earlier := range s.features {
		if earlier.contextName == feature.contextName && maps.Equal(earlier.env, feature.env) {
			return earlier, nil
		}
	}
	if len(s.features) == maxFeatures {
		return nil, errdefs.New(errdefs.TooLarge, "the dev container needs more than %d features", maxFeatures).
			WithHint("remove some of them")
	}

	s.features = append(s.features, feature)
	feature.needs, err = s.addAll(ctx, feature.description.DependsOn)
	return feature, err
}

func (s *featureSet) load(ctx context.Context, id string, options json.RawMessage) (*Feature, error) {
	given, err := parseOptions(options)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "its options cannot be read: %v", err)
	}
	contextName, description, err := s.fetch(ctx, id)
	if err != nil {
		return nil, err
	}
	feature := &Feature{id: id, contextName: contextName, env: map[string]string{}}
	if err := userjson.UnmarshalFile(description, &feature.description, repeatedKeys); err != nil {
		return nil, errdefs.New(errdefs.Invalid, "%s, %v", FeatureFile, err)
	}

	for name, option := range feature.description.Options {
		feature.env[optionVariable(name)] = option.Default
	}
	for name, value := range given {
		feature.env[optionVariable(name)] = value
	}
	return feature, nil
}

// parseOptions reads the value of a feature in devcontainer.json: an object, true, or else the option "version".
func parseOptions(value json.RawMessage) (map[string]string, error) {
	text := strings.TrimSpace(string(value))
	if text == "true" || text == "null" {
		text = "{}"
	} else if !strings.HasPrefix(text, "{") {
		text = `{"version": ` + text + "}"
	}
	var options map[string]string
	err := userjson.UnmarshalFile(text, &options, repeatedKeys)
	return options, err
}

var (
	notInVariable      = regexp.MustCompile(`\W`)
	notAtVariableStart = regexp.MustCompile(`^[\d_]+`)
	versionSuffix      = regexp.MustCompile(`(@.*|:[^/]*)$`)
)

// optionVariable returns the environment variable in which install.sh gets an option.
func optionVariable(option string) string {
	name := notInVariable.ReplaceAllString(option, "_")
	return strings.ToUpper(notAtVariableStart.ReplaceAllString(name, "_"))
}

// isNamed reports whether an ID names the feature, in any version.
func (f *Feature) isNamed(id string) bool {
	return strings.EqualFold(versionSuffix.ReplaceAllString(f.id, ""), versionSuffix.ReplaceAllString(id, ""))
}

// waitsFor reports whether another feature must be installed first.
func (f *Feature) waitsFor(other *Feature) bool {
	return slices.Contains(f.needs, other) || f != other && slices.ContainsFunc(f.description.InstallsAfter, other.isNamed)
}

// sortFeatures installs in rounds, as the specification does. Of the features that wait for no other, a round takes
// those that come first in override, in the order of their IDs.
func sortFeatures(waiting []*Feature, override []string) ([]*Feature, error) {
	rank := func(f *Feature) int {
		if index := slices.IndexFunc(override, f.isNamed); index >= 0 {
			return index
		}
		return len(override)
	}
	slices.SortStableFunc(waiting, func(a, b *Feature) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.id, b.id))
	})

	var sorted []*Feature
	for len(waiting) > 0 {
		var round []*Feature
		for _, f := range waiting {
			if !slices.ContainsFunc(waiting, f.waitsFor) && (len(round) == 0 || rank(f) == rank(round[0])) {
				round = append(round, f)
			}
		}
		if len(round) == 0 {
			return nil, errdefs.New(errdefs.Invalid, "the feature %.200s waits for features that wait for each other",
				waiting[0].id).WithHint("check their dependsOn and installsAfter")
		}
		sorted = append(sorted, round...)
		waiting = slices.DeleteFunc(waiting, func(f *Feature) bool { return slices.Contains(round, f) })
	}
	return sorted, nil
}
