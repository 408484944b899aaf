package archive

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func writeFiles(t *testing.T, dir string, names ...string) {
	t.Helper()
	for _, name := range names {
		path := filepath.Join(dir, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte("mine"), 0o600))
	}
}

// contents returns the mode and content of everything below dir.
func contents(t *testing.T, dir string) map[string]string {
	t.Helper()
	all := map[string]string{}
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		content, _ := os.ReadFile(name) // a directory has no content
		all[strings.TrimPrefix(name, dir+"/")] = info.Mode().String() + " " + string(content)
		return nil
	}))
	return all
}

func merge(t *testing.T, stream []byte, target string, force bool) error {
	t.Helper()
	stage, err := NewStage(target)
	must(t, err)
	defer func() { must(t, stage.Close()) }()
	if err := stage.Unpack(bytes.NewReader(stream)); err != nil {
		return err
	}
	return stage.Merge(force)
}

func file(name string) tar.Header { return tar.Header{Name: name, Size: 3, Mode: 0o755} }

func TestAMergeLeavesRepositoriesAlone(t *testing.T) {
	for _, c := range []struct {
		existing, target, incoming string
		refused                    bool
	}{
		{".git/HEAD", ".", ".git/hooks/pre-commit", true},
		{"a/b/.git/HEAD", ".", "a/b/.git/config", true},
		{"a/.git", ".", "a/.git", true},
		{".git/HEAD", ".", ".GIT/config", true},
		{".Git/HEAD", ".", ".git/config", true},
		{".git/HEAD", ".", ".g\u200cit/config", true},
		{".git/HEAD", ".", "GIT~1/config", true},
		{".git/HEAD", ".", ".git. /config", true},
		{".git/HEAD", ".git/hooks", "pre-commit", true},
		{".git/HEAD src/main.go", ".", "src/.git/config", true},
		{"bare/HEAD bare/objects/x bare/refs/x", ".", "bare/hooks/update", true},
		{"bare/HEAD bare/objects/x bare/refs/x bare/tree/.git", "bare/tree", "main.go", false},
		{".git/HEAD", ".", "new/.git/config", false},
		{".git/HEAD", "new", ".git/config", false},
		{"notes", ".", ".git/config", false},
		{".git/HEAD", ".", ".github/workflow", false},
	} {
		dir := t.TempDir()
		writeFiles(t, dir, strings.Fields(c.existing)...)
		before := contents(t, dir)
		stream := tarOf(t, file("-first"), file(c.incoming))
		err := merge(t, stream, filepath.Join(dir, c.target), false)
		if !c.refused {
			must(t, err)
			continue
		}
		if !errors.Is(err, ErrGitData) || !maps.Equal(before, contents(t, dir)) {
			t.Errorf("%+v: got %v, and %v", c, err, contents(t, dir))
		}
		must(t, merge(t, stream, filepath.Join(dir, c.target), true))
	}
}

func TestAFailedCopyChangesNothingAndASuccessfulOneKeepsModes(t *testing.T) {
	names := []string{"a", "b", "c", "d", "d/a", "d/b", "d/e", "d/e/a", "n/a", "n/e/a", "a/a"}
	copiers := map[string]func(stream []byte, dir string) error{
		"merge":  func(stream []byte, dir string) error { return merge(t, stream, dir, false) },
		"unpack": func(stream []byte, dir string) error { return Unpack(bytes.NewReader(stream), dir) },
	}
	for how, copyInto := range copiers {
		random := rand.New(rand.NewPCG(3, 4))
		failures := 0
		const rounds = 200
		for range rounds {
			dir := t.TempDir()
			writeFiles(t, dir, "a", "b", "d/a", "d/e/a")
			var headers []tar.Header
			for range 1 + random.IntN(4) {
				headers = append(headers, file(names[random.IntN(len(names))]))
			}
			before := contents(t, dir)
			stream := tarOf(t, headers...)
			if random.IntN(5) == 0 {
				stream = stream[:1024*len(headers)-511] // within the last file
			}
			err := copyInto(stream, dir)
			after := contents(t, dir)
			if err != nil {
				failures++
				if !maps.Equal(before, after) {
					t.Fatalf("%s of %+v failed with %v, and left %v", how, headers, err, after)
				}
				continue
			}
			for _, header := range headers {
				got := after[header.Name]
				if !strings.HasSuffix(got, " xxx") || before[header.Name] != "" && got != "-rw------- xxx" {
					t.Fatalf("%s of %+v left %v", how, headers, after)
				}
			}
		}
		if failures < rounds/4 || failures > rounds*9/10 {
			t.Errorf("%d of the %s rounds failed, so one outcome was hardly tested", failures, how)
		}
	}
}

func TestACopyToAnotherFileSystemKeepsEverything(t *testing.T) {
	from := t.TempDir()
	to := filepath.Join(t.TempDir(), "copy")
	writeFiles(t, from, "tree/a", "tree/d/b")
	must(t, os.Symlink("a", from+"/tree/link"))
	info, err := os.Lstat(from + "/tree")
	must(t, err, copyAcross(from+"/tree", to, info))
	want := contents(t, from+"/tree")
	got := contents(t, to)
	want[to] = want[from+"/tree"]
	delete(want, from+"/tree")
	if !maps.Equal(want, got) {
		t.Errorf("got %v, want %v", got, want)
	}
}
