package dockerfile

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/moby/patternmatcher"
	"github.com/moby/patternmatcher/ignorefile"

	"github.com/paddock-run/paddock/internal/sys/textfile"
)

// LoadIgnoreFile reads the .dockerignore of a folder, or the one that is named for its Dockerfile. What it
// returns tells of each name whether it is left out, and of a folder whether all within it is too.
func LoadIgnoreFile(dir, dockerfile string) (func(name string) (ignored, wholly bool), error) {
	file := dockerfile + ".dockerignore"
	text, err := textfile.Read(file)
	if errors.Is(err, fs.ErrNotExist) || dockerfile == "" {
		file = filepath.Join(dir, ".dockerignore")
		text, err = textfile.Read(file)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	patterns, err := ignorefile.ReadAll(strings.NewReader(text))
	var matcher *patternmatcher.PatternMatcher
	if err == nil {
		matcher, err = patternmatcher.New(patterns)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w; correct the pattern", file, err)
	}
	return func(name string) (ignored, wholly bool) {
		ignored, _ = matcher.MatchesOrParentMatches(name)
		for _, pattern := range matcher.Patterns() {
			text := pattern.String()
			if pattern.Exclusion() && (strings.HasPrefix(text, name+"/") || strings.ContainsAny(text, "*?[") && strings.Contains(text, "/")) {
				return ignored, false
			}
		}
		return ignored, ignored
	}, nil
}
