package blob

import (
	"context"
	"errors"
	"io"
	"net/url"
	"strings"
	"time"

	cloud "gocloud.dev/blob"
	"gocloud.dev/blob/s3blob"
	"gocloud.dev/gcerrors"
)

// requestTimeout turns a store that has gone silent into an error. A pack at 1 Mbit/s just fits.
const requestTimeout = 3 * time.Minute

type s3 struct{ bucket *cloud.Bucket }

func openS3(ctx context.Context, u *url.URL) (Bucket, error) {
	prefix, query := strings.Trim(u.Path, "/"), u.Query()
	// What another maker's server needs, unless the operator says otherwise. Chunks have their own checksums.
	if query.Has("endpoint") {
		for name, value := range map[string]string{
			"use_path_style": "true", "region": "us-east-1",
			"request_checksum_calculation": "when_required", "response_checksum_validation": "when_required",
		} {
			if !query.Has(name) {
				query.Set(name, value)
			}
		}
	}
	bucket, err := (&s3blob.URLOpener{}).OpenBucketURL(ctx, &url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()})
	if err != nil {
		return nil, err
	}
	if prefix != "" {
		bucket = cloud.PrefixedBucket(bucket, prefix+"/")
	}
	return s3{bucket}, nil
}

func (s s3) Put(ctx context.Context, name string, content []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// In one request, so that no upload can be left in parts.
	return s.bucket.WriteAll(ctx, name, content, &cloud.WriterOptions{ContentType: "application/octet-stream", BufferSize: max(len(content)+1, 5<<20)})
}

func (s s3) Read(ctx context.Context, name string, offset int64, into []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	r, err := s.bucket.NewRangeReader(ctx, name, offset, int64(len(into)), nil)
	var refusal interface{ ErrorCode() string }
	if gcerrors.Code(err) == gcerrors.NotFound || errors.As(err, &refusal) && refusal.ErrorCode() == "InvalidRange" {
		return ErrNotFound
	} else if err != nil {
		return err
	}
	defer r.Close()
	if r.Size() < offset+int64(len(into)) {
		return ErrNotFound
	}
	_, err = io.ReadFull(r, into)
	return err
}

func (s s3) Delete(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := s.bucket.Delete(ctx, name); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

func (s s3) List(ctx context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for objects := s.bucket.List(&cloud.ListOptions{Prefix: folder + "/"}); ; {
		limited, cancel := context.WithTimeout(ctx, requestTimeout)
		object, err := objects.Next(limited)
		if cancel(); errors.Is(err, io.EOF) {
			return sizes, nil
		} else if err != nil {
			return nil, err
		}
		sizes[object.Key] = object.Size
	}
}
