// Package patches disables Paddock's security guards in a copy of its source, so that test/guards can show that
// `paddock selftest` notices each missing guard.
//
// A patch finds its place by an exact piece of text. If you change that text, this package's test fails and names the
// entry in table.go to update.
package patches

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// patch edits one source file. Its anchor must occur exactly once in the file. In the replacement, the word OFF
// stands for an expression that is true while the guard is disabled.
type patch struct{ file, anchor, replacement string }

func replace(file, anchor, replacement string) patch { return patch{file, anchor, replacement} }

func insertBefore(file, anchor, text string) patch { return patch{file, anchor, text + anchor} }

func insertAfter(file, anchor, text string) patch { return patch{file, anchor, anchor + text} }

// The patched source has one more package, which says which guard is disabled. The guard's name is the name of the
// executable, so one build serves every guard. The server passes the name on to its runners in a variable.
const (
	switchFile   = "internal/sabotage/sabotage.go"
	switchImport = `"github.com/paddock-run/paddock/internal/sabotage"`
	switchSource = `package sabotage

import ("cmp"; "os"; "path/filepath")

var self, _ = os.Executable()
var Guard = cmp.Or(os.Getenv("GUARD"), filepath.Base(self))

func Off(guard string) bool { return Guard == guard }
`
)

// Guards returns the names of the guards that can be disabled, which are also the names of selftest's checks.
func Guards() []string { return slices.Sorted(maps.Keys(byGuard)) }

// Apply reads the repository at root, and returns the new content of each patched or added file, by its path relative
// to root. It does not modify the repository.
func Apply(root string) (map[string]string, error) {
	files := map[string]string{switchFile: switchSource}
	if err := passGuardToRunners.apply(root, files, ""); err != nil {
		return nil, fmt.Errorf("pass the guard's name to runners: %w", err)
	}
	for _, guard := range Guards() {
		for _, p := range byGuard[guard] {
			if err := p.apply(root, files, guard); err != nil {
				return nil, fmt.Errorf("disable the guard %s: %w", guard, err)
			}
		}
	}
	return files, nil
}

func (p patch) apply(root string, files map[string]string, guard string) error {
	source, loaded := files[p.file]
	if !loaded {
		content, err := os.ReadFile(filepath.Join(root, p.file))
		if err != nil {
			return err
		}
		source = addSwitchImport(string(content))
	}

	if count := strings.Count(source, p.anchor); count != 1 {
		return fmt.Errorf("%s contains %q %d times, instead of once", p.file, p.anchor, count)
	}
	replacement := strings.ReplaceAll(p.replacement, "OFF", "sabotage.Off("+strconv.Quote(guard)+")")
	files[p.file] = strings.Replace(source, p.anchor, replacement, 1)
	return nil
}

// addSwitchImport puts an import declaration before the file's first.
func addSwitchImport(source string) string {
	return strings.Replace(source, "\nimport ", "\nimport "+switchImport+"\nimport ", 1)
}
