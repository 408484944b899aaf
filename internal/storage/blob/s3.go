package blob

import (
	"context"
	"errors"
	"fmt"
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
	// requestTimeout bounds a request to a server that is responding. It allows for a whole pack at 1 Mbit/s.
	requestTimeout = 3 * time.Minute
	// probeInterval is how long a request runs before each check that the server is still responding.
	probeInterval = 4 * time.Second
	// probeTimeout is how long that check waits for the answer to a small request.
	probeTimeout = 8 * time.Second

	// minUploadBuffer is the smallest buffer that the S3 client accepts.
	minUploadBuffer = 5 << 20
)

var errUnresponsive = errors.New("the S3 server is not responding")

// customEndpointDefaults are the URL parameters that S3-compatible servers other than Amazon's usually need. Leaving
// out the checksums is safe, because everything that Paddock stores is authenticated.
var customEndpointDefaults = map[string]string{
	"use_path_style":               "true",
	"region":                       "us-east-1",
	"request_checksum_calculation": "when_required",
	"response_checksum_validation": "when_required",
}

type s3Bucket struct {
	bucket *cloud.Bucket
	// probes lets concurrent slow requests share one probe.
	probes singleflight.Group
}

func openS3(ctx context.Context, u *url.URL) (Bucket, error) {
	query := u.Query()
	if query.Has("endpoint") {
		for name, value := range customEndpointDefaults {
			if !query.Has(name) {
				query.Set(name, value)
			}
		}
	}

	var opener s3blob.URLOpener
	bucket, err := opener.OpenBucketURL(ctx, &url.URL{Scheme: u.Scheme, Host: u.Host, RawQuery: query.Encode()})
	if err != nil {
		return nil, fmt.Errorf("set up the S3 client: %w", err)
	}
	if prefix := strings.Trim(u.Path, "/"); prefix != "" {
		bucket = cloud.PrefixedBucket(bucket, prefix+"/")
	}
	return &s3Bucket{bucket: bucket}, nil
}

// Put implements Bucket.
func (s *s3Bucket) Put(ctx context.Context, name string, content []byte) error {
	options := &cloud.WriterOptions{
		ContentType: "application/octet-stream",
		// A buffer larger than the content avoids a multipart upload, whose parts a crash would leave behind.
		BufferSize: max(len(content)+1, minUploadBuffer),
	}
	return s.withWatchdog(ctx, func(ctx context.Context) error {
		if err := s.bucket.WriteAll(ctx, name, content, options); err != nil {
			return fmt.Errorf("write to S3: %w", err)
		}
		return nil
	})
}

// Read implements Bucket.
func (s *s3Bucket) Read(ctx context.Context, name string, offset int64, into []byte) error {
	return s.withWatchdog(ctx, func(ctx context.Context) error {
		reader, err := s.bucket.NewRangeReader(ctx, name, offset, int64(len(into)), nil)
		if gcerrors.Code(err) == gcerrors.NotFound || isInvalidRange(err) {
			return ErrNotFound
		}
		if err != nil {
			return fmt.Errorf("read from S3: %w", err)
		}
		defer reader.Close()

		if reader.Size() < offset+int64(len(into)) {
			return ErrNotFound
		}
		if _, err := io.ReadFull(reader, into); err != nil {
			return fmt.Errorf("read from S3: %w", err)
		}
		return nil
	})
}

// isInvalidRange reports whether the server refused a read that starts past the end of the object.
func isInvalidRange(err error) bool {
	var apiError interface{ ErrorCode() string }
	return errors.As(err, &apiError) && apiError.ErrorCode() == "InvalidRange"
}

// Delete implements Bucket.
func (s *s3Bucket) Delete(ctx context.Context, name string) error {
	return s.withWatchdog(ctx, func(ctx context.Context) error {
		if err := s.bucket.Delete(ctx, name); err != nil && gcerrors.Code(err) != gcerrors.NotFound {
			return fmt.Errorf("delete from S3: %w", err)
		}
		return nil
	})
}

// List implements Bucket.
func (s *s3Bucket) List(ctx context.Context, dir string) (map[string]int64, error) {
	sizes := map[string]int64{}
	objects := s.bucket.List(&cloud.ListOptions{Prefix: dir + "/"})
	addNext := func(ctx context.Context) error {
		object, err := objects.Next(ctx)
		if err != nil {
			return fmt.Errorf("list the objects in S3: %w", err)
		}
		sizes[object.Key] = object.Size
		return nil
	}

	for {
		err := s.withWatchdog(ctx, addNext)
		if errors.Is(err, io.EOF) {
			return sizes, nil
		}
		if err != nil {
			return nil, err
		}
	}
}

// withWatchdog runs a request, and aborts it as soon as the server stops responding. A timeout alone would either cut
// off large transfers on a slow link, or take minutes to notice an outage.
func (s *s3Bucket) withWatchdog(ctx context.Context, request func(context.Context) error) error {
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	requestCtx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	go s.watch(ctx, abort)

	err := request(requestCtx)
	if err != nil && errors.Is(context.Cause(ctx), errUnresponsive) {
		return errUnresponsive
	}
	return err
}

// watch probes the server until ctx ends, and calls abort if a probe gets no answer.
func (s *s3Bucket) watch(ctx context.Context, abort context.CancelCauseFunc) {
	for {
		select {
		case <-time.After(probeInterval):
		case <-ctx.Done():
			return
		}
		_, err, _ := s.probes.Do("", func() (any, error) { return nil, s.probe() })
		if err != nil {
			abort(err)
		}
	}
}

// probe fails only if a small request times out. An error from the server still shows that the server is responding.
func (s *s3Bucket) probe() error {
	ctx, cancel := context.WithTimeout(context.Background(), probeTimeout)
	defer cancel()
	if _, err := s.bucket.Exists(ctx, "probe"); err != nil && ctx.Err() != nil {
		return errUnresponsive
	}
	return nil
}
