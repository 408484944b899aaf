package main

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

// paddockUID is the user and group that the image runs as.
const paddockUID = 65532

//nolint:gosec // the file has no password in it
const passwdFile = `root:x:0:0:root:/root:/sbin/nologin
paddock:x:65532:65532:Paddock:/var/lib/paddock:/sbin/nologin
nobody:x:65534:65534:nobody:/nonexistent:/sbin/nologin
`

const groupFile = `root:x:0:
paddock:x:65532:
nobody:x:65534:
`

var directories = []string{
	"etc/", "etc/ssl/", "etc/ssl/certs/",
	"run/",
	"usr/", "usr/bin/", "usr/share/", "usr/share/doc/", "usr/share/doc/paddock/",
	"var/", "var/lib/",
}

// paddockLayer returns the tar of the layer that has the executable and everything that it needs to run.
func paddockLayer(o options) ([]byte, error) {
	caBundle, err := buildCABundle(o.roots)
	if err != nil {
		return nil, err
	}

	var entries []tarEntry
	for _, name := range directories {
		entries = append(entries, dirEntry(name))
	}
	entries = append(entries,
		tarEntry{name: "tmp/", mode: 0o1777},
		tarEntry{name: "var/lib/paddock/", mode: 0o755, owner: paddockUID},
		fileEntry("etc/passwd", []byte(passwdFile)),
		fileEntry("etc/group", []byte(groupFile)),
		fileEntry("etc/ssl/certs/ca-certificates.crt", caBundle),
	)

	copies := []struct {
		from, to string
		mode     int64
	}{
		{o.program, "usr/bin/paddock", 0o755},
		{"LICENSE", "usr/share/doc/paddock/LICENSE", 0o644},
		{"NOTICE", "usr/share/doc/paddock/NOTICE", 0o644},
		{o.notices, "usr/share/doc/paddock/NOTICES", 0o644},
	}
	for _, file := range copies {
		content, err := os.ReadFile(file.from)
		if err != nil {
			return nil, fmt.Errorf("%w; run `make image` in the root of the repository", err)
		}
		entries = append(entries, tarEntry{name: file.to, mode: file.mode, content: content})
	}

	var layer bytes.Buffer
	if err := writeTar(&layer, entries); err != nil {
		return nil, err
	}
	return layer.Bytes(), nil
}

// buildCABundle concatenates Mozilla's CA roots from dir. The ready-made bundle in /etc is not used, because it would
// also include any private roots of the machine that builds the image.
func buildCABundle(dir string) ([]byte, error) {
	names, _ := filepath.Glob(filepath.Join(dir, "*.crt"))
	if len(names) == 0 {
		return nil, fmt.Errorf("%s has no CA roots; install Debian's ca-certificates, "+
			"or name a directory of .crt files with --roots", dir)
	}

	bundle := []byte("# Mozilla's CA roots, under the Mozilla Public License 2.0: https://mozilla.org/MPL/2.0/\n")
	for _, name := range names {
		root, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		bundle = append(bundle, bytes.TrimSpace(root)...)
		bundle = append(bundle, '\n')
	}
	return bundle, nil
}
