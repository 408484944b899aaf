package main

import (
	"archive/tar"
	"bytes"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// epoch is the time of everything in the image.
var epoch = time.Unix(0, 0).UTC()

const (
	users  = "root:x:0:0:root:/root:/sbin/nologin\npaddock:x:65532:65532:Paddock:/var/lib/paddock:/sbin/nologin\nnobody:x:65534:65534:nobody:/nonexistent:/sbin/nologin\n"
	groups = "root:x:0:\npaddock:x:65532:\nnobody:x:65534:\n"
)

// member is a file in a tar, or a folder if its name ends in a slash.
type member struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

func writeTar(w io.Writer, members []member) error {
	out := tar.NewWriter(w)
	for _, m := range members {
		if err := out.WriteHeader(&tar.Header{Name: m.name, Mode: m.mode, Uid: m.owner, Gid: m.owner, Size: int64(len(m.content)), ModTime: epoch}); err != nil {
			return err
		} else if _, err := out.Write(m.content); err != nil {
			return err
		}
	}
	return out.Close()
}

// files is the layer that has all of Paddock.
func files(o options) (tarball.Opener, error) {
	roots, err := publicRoots(o.roots)
	if err != nil {
		return nil, err
	}
	var members []member
	for name := range strings.FieldsSeq("etc/ etc/ssl/ etc/ssl/certs/ run/ usr/ usr/bin/ usr/share/ usr/share/doc/ usr/share/doc/paddock/ var/ var/lib/") {
		members = append(members, member{name: name, mode: 0o755})
	}
	members = append(members,
		member{name: "tmp/", mode: 0o1777},
		member{name: "var/lib/paddock/", mode: 0o755, owner: 65532},
		member{name: "etc/passwd", mode: 0o644, content: []byte(users)},
		member{name: "etc/group", mode: 0o644, content: []byte(groups)},
		member{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, content: roots})
	for _, f := range []struct {
		from, to string
		mode     int64
	}{
		{o.program, "usr/bin/paddock", 0o755},
		{"LICENSE", "usr/share/doc/paddock/LICENSE", 0o644},
		{"NOTICE", "usr/share/doc/paddock/NOTICE", 0o644},
		{o.notices, "usr/share/doc/paddock/NOTICES", 0o644},
	} {
		content, err := os.ReadFile(f.from)
		if err != nil {
			return nil, fmt.Errorf("%w; run `make image` in the checkout", err)
		}
		members = append(members, member{name: f.to, mode: f.mode, content: content})
	}
	var layer bytes.Buffer
	err = writeTar(&layer, members)
	return func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(layer.Bytes())), nil }, err
}

func opener(name string) tarball.Opener {
	return func() (io.ReadCloser, error) { return os.Open(name) }
}

// publicRoots joins Mozilla's. The bundle in /etc would have the building machine's own roots too.
func publicRoots(dir string) ([]byte, error) {
	names, _ := filepath.Glob(filepath.Join(dir, "*.crt"))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no CA roots; install Debian's ca-certificates, or name a folder of .crt files with --roots", dir)
	}
	bundle := []byte("# Mozilla's CA roots, under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/\n")
	for _, name := range names {
		root, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		bundle = append(append(bundle, bytes.TrimSpace(root)...), '\n')
	}
	return bundle, nil
}
