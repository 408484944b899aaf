package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

const (
	smallFile = 100_000_000
	largeFile = 1_000_000_000
	// maxMemoryGrowth is the most that memory use may grow, as a ratio, when the work grows tenfold.
	maxMemoryGrowth = 1.25
)

// noise is a file of any size that repeats one random block.
type noise []byte

func (n noise) ReadAt(p []byte, offset int64) (done int, _ error) {
	for done < len(p) {
		done += copy(p[done:], n[(offset+int64(done))%int64(len(n)):])
	}
	return done, nil
}

// fileStore uploads, downloads and removes one file.
type fileStore struct {
	upload   func(io.Reader) error
	download func() (io.ReadCloser, error)
	remove   func() error
}

// rates returns the upload and download speeds in MB/s.
func (store fileStore) rates(size int64) (rates [2]float64, err error) {
	block := make(noise, 1<<20+1)
	_, _ = rand.Read(block)
	began := time.Now()
	if err := store.upload(io.NewSectionReader(block, 0, size)); err != nil {
		return rates, err
	}
	rates[0] = float64(size) / 1e6 / time.Since(began).Seconds()

	began = time.Now()
	body, err := store.download()
	if err != nil {
		return rates, err
	}
	defer body.Close()
	n, err := io.CopyBuffer(struct{ io.Writer }{io.Discard}, body, make([]byte, 1<<20))
	rates[1] = float64(size) / 1e6 / time.Since(began).Seconds()
	if n != size {
		err = errors.Join(err, fmt.Errorf("%d of %d bytes came back", n, size))
	}
	return rates, errors.Join(err, store.remove())
}

// plainHTTP starts the baseline, a server on loopback that stores the file on the same disk. It also returns a function
// that stops the server.
func plainHTTP(ctx context.Context, name string) (fileStore, func()) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			http.ServeFile(w, r, name)
		} else if f, err := os.Create(name); err == nil {
			_, _ = io.CopyBuffer(struct{ io.Writer }{f}, r.Body, make([]byte, 1<<20)) // the download checks the size
			_ = f.Close()
		}
	}))
	do := func(method string, body io.Reader) (io.ReadCloser, error) {
		req, err := http.NewRequestWithContext(ctx, method, server.URL, body)
		if err != nil {
			return nil, err
		}
		res, err := http.DefaultClient.Do(req)
		if err != nil {
			return nil, err
		}
		return res.Body, nil
	}
	return fileStore{
		upload: func(r io.Reader) error {
			body, err := do(http.MethodPut, r)
			if err != nil {
				return err
			}
			return body.Close()
		},
		download: func() (io.ReadCloser, error) { return do(http.MethodGet, nil) },
		remove:   func() error { return os.Remove(name) },
	}, server.Close
}

// transfer measures file uploads and downloads, and checks that the server's memory does not grow with the file.
func (b *bench) transfer(ctx context.Context, s *harness.Server) error {
	box, err := s.Client.Create(ctx, paddock.CreateRequest{})
	if err != nil {
		return err
	}
	ours := fileStore{
		upload:   func(r io.Reader) error { return errOf(box.Files.WriteFrom(ctx, "file", r, 0)) },
		download: func() (io.ReadCloser, error) { return box.Files.Open(ctx, "file") },
		remove:   func() error { return box.Files.Remove(ctx, "file") },
	}
	theirs, stop := plainHTTP(ctx, filepath.Join(b.dir, "file"))
	defer stop()

	if _, err := ours.rates(smallFile); err != nil {
		return err
	}
	before := harness.Kilobytes(s.PID(), "VmHWM")
	var samples [2][][2]float64
	for range 5 {
		for i, store := range []fileStore{ours, theirs} {
			rates, err := store.rates(largeFile)
			if err != nil {
				return err
			}
			samples[i] = append(samples[i], rates)
		}
	}

	for direction, name := range []string{"upload 1 GB (median of 5)", "download 1 GB (median of 5)"} {
		var medians [2]float64
		for i, all := range samples {
			slices.SortFunc(all, func(a, b [2]float64) int { return cmp.Compare(a[direction], b[direction]) })
			medians[i] = all[len(all)/2][direction]
		}
		b.row(name, fmt.Sprintf("%.0f MB/s", medians[0]), "plain HTTP", fmt.Sprintf("%.0f MB/s", medians[1]),
			fmt.Sprintf("%.2fx", medians[0]/medians[1]), verdict(medians[0] >= 300, "at least 300 MB/s"))
	}

	after := harness.Kilobytes(s.PID(), "VmHWM")
	ratio := float64(after) / float64(before)
	b.row(
		"server's peak memory after those",
		paddock.Size(after).String(),
		"after 100 MB",
		paddock.Size(before).String(),
		fmt.Sprintf("%.2fx", ratio),
		verdict(ratio <= maxMemoryGrowth, fmt.Sprintf("at most %.2fx", maxMemoryGrowth)),
	)
	return nil
}
