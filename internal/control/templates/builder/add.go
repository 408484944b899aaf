package builder

import (
	"archive/tar"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

func isURL(name string) bool {
	return strings.HasPrefix(name, "https://") || strings.HasPrefix(name, "http://")
}

// origins gives here-documents, downloads and archives an image each, so that all are copied alike.
func (s *stage) origins(ctx context.Context, source *stage, owned bool, c copying) (origins []origin, err error) {
	for _, name := range c.SourcePaths {
		found := []origin{{in: source, pattern: name, owned: owned}}
		if c.Add && isURL(name) {
			found[0], err = s.download(ctx, name, c.Checksum)
		} else if c.Checksum != "" {
			err = errdefs.New(errdefs.Invalid, "--checksum is for a URL").WithHint("leave it out")
		}
		if err == nil && c.Add && *cmp.Or(c.Unpack, new(!isURL(name))) {
			found, err = s.unpacked(ctx, found[0])
		}
		origins = append(origins, found...)
		if err != nil {
			return nil, err
		}
	}
	for _, document := range c.SourceContents {
		found, err := s.single(path.Base(document.Path), 0o644, strings.NewReader(document.Data))
		origins = append(origins, found)
		if err != nil {
			return nil, err
		}
	}
	return origins, nil
}

func (s *stage) made(pattern string, owned bool, fill func(*unpack.Tree) error) (origin, error) {
	digest, err := s.build.Unpack(fill)
	return origin{in: s.build.newStage(&image.Manifest{Image: digest}), pattern: pattern, owned: owned}, err
}

func (s *stage) single(name string, mode int64, content io.Reader) (origin, error) {
	return s.made(name, false, func(tree *unpack.Tree) error {
		return tree.Put(&tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: mode, Size: -1, ModTime: time.Now()}, content, false)
	})
}

func (s *stage) download(ctx context.Context, url, checksum string) (origin, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return origin{}, err
	}
	res, err := s.build.job.Web.Do(req)
	if err != nil {
		return origin{}, err
	}
	defer res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return origin{}, errdefs.New(errdefs.TemplateFailed, "%.200s answered with status %d", req.URL.Redacted(), res.StatusCode).WithHint("check the URL")
	}
	sum := sha256.New()
	found, err := s.single(cmp.Or(strings.Trim(path.Base(req.URL.Path), "/."), "download"), 0o600, io.TeeReader(res.Body, sum))
	if got := fmt.Sprintf("sha256:%x", sum.Sum(nil)); err == nil && checksum != "" && got != checksum {
		err = errdefs.New(errdefs.TemplateFailed, "the download's checksum is %s", got).WithHint("check the URL and --checksum")
	}
	return found, err
}

// unpacked replaces each match that is a tar archive by what it holds.
func (s *stage) unpacked(ctx context.Context, o origin) (origins []origin, err error) {
	err = o.in.look(ctx, func(ctx context.Context, v *view) error {
		names, err := v.match(o.pattern)
		for _, name := range names {
			found := origin{in: o.in, pattern: name, owned: o.owned}
			isArchive := false
			f, _ := v.Find(name, true)
			content := func(w io.Writer) error { return v.Copy(ctx, w, f, 0, f.Size) }
			if f.Is(syscall.S_IFREG) {
				_ = relay.Pipe(content, func(r io.Reader) error {
					isArchive = unpack.IsArchive(r)
					return nil
				})
			}
			if isArchive && err == nil {
				found, err = s.made("/", true, func(tree *unpack.Tree) error {
					return relay.Pipe(content, func(r io.Reader) error { return tree.Add(r, false) })
				})
			}
			origins = append(origins, found)
		}
		return err
	})
	return origins, err
}
