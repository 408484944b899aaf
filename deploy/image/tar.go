package main

import (
	"archive/tar"
	"fmt"
	"io"
	"time"
)

// epoch is every timestamp in the image, so that the same inputs give the same bytes.
var epoch = time.Unix(0, 0).UTC()

// tarEntry is a file in a tar, or a directory if its name ends in a slash.
type tarEntry struct {
	name string
	mode int64
	// owner is both the user ID and the group ID.
	owner   int
	content []byte
}

func dirEntry(name string) tarEntry { return tarEntry{name: name, mode: 0o755} }

func fileEntry(name string, content []byte) tarEntry {
	return tarEntry{name: name, mode: 0o644, content: content}
}

func writeTar(w io.Writer, entries []tarEntry) error {
	out := tar.NewWriter(w)
	for _, entry := range entries {
		header := &tar.Header{
			Name:    entry.name,
			Mode:    entry.mode,
			Uid:     entry.owner,
			Gid:     entry.owner,
			Size:    int64(len(entry.content)),
			ModTime: epoch,
		}
		if err := out.WriteHeader(header); err != nil {
			return fmt.Errorf("add %s to the tar: %w", entry.name, err)
		}
		if _, err := out.Write(entry.content); err != nil {
			return fmt.Errorf("add %s to the tar: %w", entry.name, err)
		}
	}
	if err := out.Close(); err != nil {
		return fmt.Errorf("finish the tar: %w", err)
	}
	return nil
}
