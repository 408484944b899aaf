package dockerfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// An IgnoreFunc reports whether a path is left out of a build context. wholly says that everything under the path is
// left out too, so that the caller need not look inside a directory.
type IgnoreFunc = func(name string) (ignored, wholly bool)

// LoadIgnoreFile reads the ignore file of a build context. As in Docker, that is DOCKERFILE.dockerignore if it exists,
// and otherwise .dockerignore in contextDir. dockerfilePath may be empty.
func LoadIgnoreFile(contextDir, dockerfilePath string) (IgnoreFunc, error) {
	file := dockerfilePath + ".dockerignore"
	text, err := textfile.Read(file)
	if errors.Is(err, fs.ErrNotExist) || dockerfilePath == "" {
		file = filepath.Join(contextDir, ".dockerignore")
		text, err = textfile.Read(file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}

	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct the pattern", file, err)
	}
	matcher, err := patternmatcher.New(patterns)
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct the pattern", file, err)
	}
	return func(name string) (ignored, wholly bool) {
		ignored, _ = matcher.MatchesOrParentMatches(name)
		return ignored, ignored && !mayHaveExceptions(matcher, name)
	}, nil
}

// mayHaveExceptions reports whether a pattern that starts with "!" could bring back a path under dir.
func mayHaveExceptions(matcher *patternmatcher.PatternMatcher, dir string) bool {
	return slices.ContainsFunc(matcher.Patterns(), func(pattern *patternmatcher.Pattern) bool {
		text := pattern.String()
		nestedWildcard := strings.ContainsAny(text, "*?[") && strings.Contains(text, "/")
		return pattern.Exclusion() && (strings.HasPrefix(text, dir+"/") || nestedWildcard)
	})
}
