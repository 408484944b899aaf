package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"errors"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func tarOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, header := range headers {
		must(t, w.WriteHeader(&header))
		_, err := w.Write(bytes.Repeat([]byte("x"), int(header.Size)))
		must(t, err)
	}
	must(t, w.Close())
	return out.Bytes()
}

// describeOutside describes everything under dir except target.
func describeOutside(t *testing.T, dir, target string) string {
	t.Helper()
	var all strings.Builder
	must(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if name == target {
			return fs.SkipDir
		}
		info, infoErr := entry.Info()
		content, _ := os.ReadFile(name)
		all.WriteString(name + info.Mode().String() + info.ModTime().String() + string(content))
		return errors.Join(err, infoErr)
	}))
	return all.String()
}

func TestNoArchiveChangesAnythingOutside(t *testing.T) {
	dir := t.TempDir()
	outside := filepath.Join(dir, "outside")
	target := filepath.Join(dir, "deep", "target")
	must(t, os.MkdirAll(target, 0o755), os.Mkdir(outside, 0o755))
	must(t, os.WriteFile(filepath.Join(outside, "a"), []byte("safe"), 0o644))
	names := []string{
		"a", "b", "a/a", "a/b", "b/a",
		"./a/../b", "..", "../a", "../../outside", "../../outside/a", outside, outside + "/a", ".", "a/..",
	}
	kinds := []byte{tar.TypeReg, tar.TypeDir, tar.TypeSymlink, tar.TypeSymlink, tar.TypeLink, tar.TypeFifo}
	before := describeOutside(t, dir, target)
	random := rand.New(rand.NewPCG(1, 2))
	accepted := 0
	for range 1500 {
		headers := make([]tar.Header, 1+random.IntN(4))
		for i := range headers {
			name := names[random.IntN(len(names))]
			if random.IntN(4) > 0 {
				name = names[random.IntN(5)]
			}
			headers[i] = tar.Header{
				Name:     name,
				Linkname: names[random.IntN(len(names))],
				Typeflag: kinds[random.IntN(len(kinds))],
				Mode:     0o4700,
			}
			if headers[i].Typeflag == tar.TypeReg {
				headers[i].Size = 4
			}
		}
		if Unpack(bytes.NewReader(tarOf(t, headers...)), target) == nil {
			accepted++
		}
		if after := describeOutside(t, dir, target); after != before {
			t.Fatalf("%+v changed\n%s\nto\n%s", headers, before, after)
		}
		if random.IntN(3) == 0 {
			must(t, os.RemoveAll(filepath.Join(target, "a")), os.RemoveAll(filepath.Join(target, "b")))
		}
	}
	if accepted < 100 {
		t.Errorf("only %d archives were accepted, so little was tested", accepted)
	}
}

func TestACutArchiveLeavesNoPartOfAFile(t *testing.T) {
	dir := t.TempDir()
	whole := tarOf(t, tar.Header{Name: "f", Size: 5000, Mode: 0o644})
	if err := Unpack(bytes.NewReader(whole[:3000]), dir); err == nil {
		t.Error("no error")
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestGzipAndHardLinks(t *testing.T) {
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	original := tar.Header{Name: "./d/f", Size: 3, Mode: 0o644}
	link := tar.Header{Name: "g", Typeflag: tar.TypeLink, Linkname: "d/f"}
	_, err := w.Write(tarOf(t, original, link))
	dir := t.TempDir()
	must(t, err, w.Close(), Unpack(&packed, dir))
	if content, err := os.ReadFile(filepath.Join(dir, "g")); string(content) != "xxx" {
		t.Errorf("got %q, %v", content, err)
	}
}
