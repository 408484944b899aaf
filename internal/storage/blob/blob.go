// Package blob is the seam between the chunk store and the place where its objects are.
package blob

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"
)

// ErrNotFound is an object that is not there, or that ends before the range which was asked for.
var ErrNotFound = errors.New("the object is missing or cut short")

// Bucket holds objects, which are never changed. Names have slashes, and no dots.
type Bucket interface {
	// Put returns when the object is durable. It appears whole or not at all.
	Put(ctx context.Context, name string, content []byte) error
	// Read fills into from an offset on.
	Read(ctx context.Context, name string, offset int64, into []byte) error
	// Delete is harmless on an object that is gone. It also removes what a Put that was cut short has left.
	Delete(ctx context.Context, name string) error
	// List returns the size of each object below a folder.
	List(ctx context.Context, folder string) (map[string]int64, error)
}

// Open takes a folder's path or file: URL, or an s3: URL. It calls nobody yet.
func Open(ctx context.Context, location string) (Bucket, error) {
	if !strings.Contains(location, "://") {
		dir, err := filepath.Abs(location)
		return Directory(dir), err
	}
	u, err := url.Parse(location)
	switch {
	case err != nil:
		return nil, errors.New("it is not a URL")
	case u.User != nil:
		return nil, errors.New("it has a password in it; give AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
	case u.Scheme == "file" && u.Host == "":
		return Directory(u.Path), nil
	case u.Scheme == "s3" && u.Host != "":
		return openS3(ctx, u)
	}
	return nil, fmt.Errorf("%q is none of a folder, file:///FOLDER and s3://BUCKET/PREFIX", location)
}
