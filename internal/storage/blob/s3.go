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
	"golang.org/x/sync/singleflight"
)

const (
	// requestTimeout bounds a request to a store that answers. A pack at 1 Mbit/s just fits.
	requestTimeout = 3 * time.Minute
	// A request that has taken slow is given up, if a small one gets no answer within silent.
	slow, silent = 4 * time.Second, 8 * time.Second
)

type s3 struct {
	bucket *cloud.Bucket
	probes *singleflight.Group
}

var errSilent = errors.New("it does not answer")

// attend tells a store that is away from one that is slow.
func (s s3) attend(ctx context.Context, request func(context.Context) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	go func() {
		for {
			select {
			case <-time.After(slow):
			case <-ctx.Done():
				return
			}
			if _, err, _ := s.probes.Do("", s.probe); err != nil {
				abort(err)
			}
		}
	}()
	err := request(limited)
	if err != nil && errors.Is(context.Cause(ctx), errSilent) {
		return errSilent
	}
	return err
}

func (s s3) probe() (any, error) {
	ctx, cancel := context.WithTimeout(context.Background(), silent)
	defer cancel()
	if _, err := s.bucket.Exists(ctx, "probe"); err != nil && ctx.Err() != nil { // a refusal is an answer
		return nil, errSilent
	}
	return true, nil
}

func openS3(ctx context.Context, u *url.URL) (Bucket, error) {
	prefix := strings.Trim(u.Path, "/")
	query := u.Query()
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
	return s3{bucket, &singleflight.Group{}}, nil
}

func (s s3) Put(ctx context.Context, name string, content []byte) error {
	// In one request, so that no upload can be left in parts.
	options := &cloud.WriterOptions{ContentType: "application/octet-stream", BufferSize: max(len(content)+1, 5<<20)}
	return s.attend(ctx, func(ctx context.Context) error { return s.bucket.WriteAll(ctx, name, content, options) })
}

func (s s3) Read(ctx context.Context, name string, offset int64, into []byte) error {
	return s.attend(ctx, func(ctx context.Context) error { return s.read(ctx, name, offset, into) })
}

func (s s3) read(ctx context.Context, name string, offset int64, into []byte) error {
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
	if err := s.attend(ctx, func(ctx context.Context) error { return s.bucket.Delete(ctx, name) }); gcerrors.Code(err) != gcerrors.NotFound {
		return err
	}
	return nil
}

func (s s3) List(ctx context.Context, folder string) (map[string]int64, error) {
	sizes := map[string]int64{}
	for objects := s.bucket.List(&cloud.ListOptions{Prefix: folder + "/"}); ; {
		var object *cloud.ListObject
		err := s.attend(ctx, func(ctx context.Context) (err error) {
			object, err = objects.Next(ctx)
			return err
		})
		if errors.Is(err, io.EOF) {
			return sizes, nil
		} else if err != nil {
			return nil, err
		}
		sizes[object.Key] = object.Size
	}
}
