// Package blob stores immutable objects in a local directory or in an S3 bucket. The chunk store and the artifact cache
// are built on it. It runs in the server.
package blob

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
)

// ErrNotFound means that an object does not exist, or ends before the requested range does.
var ErrNotFound = errors.New("the object is missing or truncated")

// Bucket holds objects that never change once they are written. An object's name is a slash-separated path with no
// dots. Every implementation must pass the suite in package blobtest.
type Bucket interface {
	// Put writes an object atomically, and returns when the object is durable.
	Put(ctx context.Context, name string, content []byte) error
	// Read fills into with the object's bytes from offset on, or fails with ErrNotFound.
	Read(ctx context.Context, name string, offset int64, into []byte) error
	// Delete removes an object, and anything that an interrupted Put left behind. A missing object is not an error.
	Delete(ctx context.Context, name string) error
	// List returns the sizes of all the objects below a directory, by their full names.
	List(ctx context.Context, dir string) (map[string]int64, error)
}

// Open returns the bucket at a location, which is a directory's path, a file: URL or an s3: URL. It does not check that
// the bucket can be reached.
func Open(ctx context.Context, location string) (Bucket, error) {
	if !strings.Contains(location, "://") {
		dir, err := filepath.Abs(location)
		if err != nil {
			return nil, fmt.Errorf("resolve the path %q: %w", location, err)
		}
		return Directory(dir), nil
	}

	// The first two errors do not quote the location, because it may contain a password.
	u, err := url.Parse(location)
	if err != nil {
		return nil, errors.New("the URL is not valid")
	}
	if u.User != nil {
		return nil, errors.New("the URL contains a password; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
	}

	switch {
	case u.Scheme == "file" && u.Host == "":
		return Directory(u.Path), nil
	case u.Scheme == "s3" && u.Host != "":
		return openS3(ctx, u)
	default:
		return nil, fmt.Errorf("%q is not supported; use a directory, file:///PATH or s3://BUCKET/PREFIX", location)
	}
}
