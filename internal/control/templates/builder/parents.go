package builder

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/moby/patternmatcher"

	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// With --parents, a source stands for a directory of which only some files are copied, each under its relative path.
// That directory is the root, or the part of the source before "/./".

// matchesWithParents returns the matches of a source of COPY --parents.
func (src source) matchesWithParents(ctx context.Context, v *view) ([]match, error) {
	dirPattern, pattern, hasPivot := strings.Cut(src.pattern, "/./")
	if !hasPivot {
		dirPattern = "/"
		pattern = src.pattern
	}
	if !hasWildcard(src.pattern) {
		if file, _ := v.Find(src.pattern, false); file == nil {
			return nil, errMissingSource(src.pattern)
		}
	}
	matcher, err := patternmatcher.New([]string{path.Join("/", pattern)[1:]})
	if err != nil {
		return nil, fmt.Errorf("read the source's pattern: %w", err)
	}

	dirs, err := source{stage: src.stage, pattern: dirPattern, keepOwners: src.keepOwners}.matchesIn(ctx, v)
	if err != nil || path.Join("/", pattern) == "/" {
		return dirs, err
	}
	for i := range dirs {
		dirs[i].only, err = selectFiles(ctx, v, dirs[i].file, matcher)
		if err != nil {
			return nil, err
		}
	}
	return dirs, nil
}

// selectFiles returns the paths below a directory that match, with everything in them and the directories above them.
func selectFiles(
	ctx context.Context, v *view, dir *snapshot.File, matcher *patternmatcher.PatternMatcher,
) (map[string]bool, error) {
	selected := map[string]bool{}
	err := v.Walk(ctx, dir, 0, func(file *snapshot.File) error {
		matches, err := matcher.MatchesOrParentMatches(strings.TrimPrefix(file.Path[len(dir.Path):], "/"))
		if err != nil {
			return fmt.Errorf("match the source's pattern: %w", err)
		}
		for name := file.Path; matches && name != "." && !selected[name]; name = path.Dir(name) {
			selected[name] = true
		}
		return nil
	})
	return selected, err
}
