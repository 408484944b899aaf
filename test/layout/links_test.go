package layout

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const repositoryRoot = "../.."

var (
	fencedCodePattern = regexp.MustCompile("(?ms)^ *```.*?^ *```")
	inlineCodePattern = regexp.MustCompile("`[^`]*`")
	linkPattern       = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	headingPattern    = regexp.MustCompile(`(?m)^#{1,6} +(.+)$`)
	urlSchemePattern  = regexp.MustCompile(`^[a-z]+:`)
	// GitHub drops these characters from a heading when it makes the heading's anchor.
	punctuationPattern = regexp.MustCompile(`[^\pL\pN _-]`)
)

// relativeLinks returns the target of each inline link and image in a Markdown page, except for absolute URLs.
func relativeLinks(page string) []string {
	prose := fencedCodePattern.ReplaceAllString(page, "")
	prose = inlineCodePattern.ReplaceAllString(prose, "")

	var targets []string
	for _, match := range linkPattern.FindAllStringSubmatch(prose, -1) {
		if target := match[1]; !urlSchemePattern.MatchString(target) {
			targets = append(targets, target)
		}
	}
	return targets
}

// headingAnchors returns the anchors that GitHub gives to the headings of a Markdown page.
func headingAnchors(page string) []string {
	prose := fencedCodePattern.ReplaceAllString(page, "")
	seen := map[string]int{}

	var anchors []string
	for _, match := range headingPattern.FindAllStringSubmatch(prose, -1) {
		title := linkPattern.ReplaceAllString(match[1], "")
		title = punctuationPattern.ReplaceAllString(strings.ToLower(title), "")
		anchor := strings.ReplaceAll(title, " ", "-")

		repeats := seen[anchor]
		seen[anchor]++
		if repeats > 0 {
			anchor = fmt.Sprintf("%s-%d", anchor, repeats)
		}
		anchors = append(anchors, anchor)
	}
	return anchors
}

// markdownFiles lists the Markdown files that Git tracks, which leaves out dependencies and build output.
func markdownFiles(t *testing.T) []string {
	t.Helper()
	out, err := exec.Command("git", "-C", repositoryRoot, "ls-files", "*.md").Output()
	require.NoError(t, err)

	files := strings.Fields(string(out))
	require.Contains(t, files, "README.md")
	return files
}

func readPage(t *testing.T, file string) string {
	t.Helper()
	page, err := os.ReadFile(filepath.Join(repositoryRoot, file))
	require.NoError(t, err)
	return string(page)
}

func TestMarkdownLinksPointAtFilesAndHeadingsThatExist(t *testing.T) {
	anchors := map[string][]string{}
	for _, file := range markdownFiles(t) {
		for _, link := range relativeLinks(readPage(t, file)) {
			path, anchor, hasAnchor := strings.Cut(link, "#")
			target := file
			if path != "" {
				target = filepath.Join(filepath.Dir(file), path)
			}

			if _, err := os.Stat(filepath.Join(repositoryRoot, target)); err != nil {
				t.Errorf("%s has a broken link to %s: %v", file, link, err)
				continue
			}
			if !hasAnchor || filepath.Ext(target) != ".md" {
				continue
			}
			if anchors[target] == nil {
				anchors[target] = headingAnchors(readPage(t, target))
			}
			assert.Contains(t, anchors[target], anchor, "%s has a broken link to %s", file, link)
		}
	}
}

func TestLinksAndHeadingsAreReadAsGitHubReadsThem(t *testing.T) {
	page := strings.Join([]string{
		"# A team's `own` key",
		"See [`code`](code.md#results), ![a picture](a.png), [a site](https://example.com) and `calls[0](x)`.",
		"```sh",
		"# a comment, with [no link](absent.md)",
		"```",
		"## Limits",
		"## [Limits](#limits)",
	}, "\n")

	assert.Equal(t, []string{"code.md#results", "a.png", "#limits"}, relativeLinks(page))
	assert.Equal(t, []string{"a-teams-own-key", "limits", "limits-1"}, headingAnchors(page))
}
