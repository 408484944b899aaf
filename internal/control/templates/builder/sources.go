package builder

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
	"github.com/paddock-run/paddock/internal/sys/relay"
)

// source is a set of files to copy: those that a pattern matches in a stage. Each here-document, download and unpacked
// archive gets a stage of its own, so that all sources are copied in the same way.
type source struct {
	stage   *stage
	pattern string
	// keepOwners is false for files that root will own, unless the instruction has --chown.
	keepOwners bool
	// literal says that pattern is a path that must exist, whatever characters it has.
	literal bool
	// parents is set by COPY --parents.
	parents bool
}

func (src source) matchesIn(ctx context.Context, v *view) ([]match, error) {
	if src.parents {
		return src.matchesWithParents(ctx, v)
	}
	if src.literal && v.follow(src.pattern) == nil {
		return nil, errMissingSource(src.pattern)
	}
	paths, err := v.glob(src.pattern)
	if err != nil {
		return nil, err
	}
	var matches []match
	for _, name := range paths {
		if file := v.follow(name); file != nil {
			matches = append(matches, match{view: v, file: file, name: path.Base(name), keepOwners: src.keepOwners})
		}
	}
	return matches, nil
}

// sourcesOf returns the sources of an instruction. from is the stage that its paths refer to.
func (b *build) sourcesOf(ctx context.Context, c copyInstruction, from *stage) ([]source, error) {
	var sources []source
	for _, sourcePath := range c.SourcePaths {
		src, err := b.sourceAt(ctx, c, from, sourcePath)
		if err != nil {
			return nil, err
		}
		if !c.unpacks(sourcePath) {
			sources = append(sources, src)
			continue
		}
		unpacked, err := b.unpackArchives(ctx, src)
		if err != nil {
			return nil, err
		}
		sources = append(sources, unpacked...)
	}

	for _, heredoc := range c.SourceContents {
		src, err := b.fileSource(path.Base(heredoc.Path), 0o644, strings.NewReader(heredoc.Data))
		if err != nil {
			return nil, err
		}
		sources = append(sources, src)
	}
	return sources, nil
}

func (b *build) sourceAt(ctx context.Context, c copyInstruction, from *stage, sourcePath string) (source, error) {
	repository, isGit, err := dockerfile.ParseGitSource(sourcePath)
	if c.isAdd && err != nil {
		return source{}, err
	}
	if c.isAdd && isGit {
		return b.clone(ctx, c, repository)
	}
	if c.downloads(sourcePath) {
		return b.download(ctx, sourcePath, c.checksum)
	}
	if c.checksum != "" {
		return source{}, errdefs.New(errdefs.Invalid, "--checksum applies only to a URL").WithHint("remove the option")
	}
	src := b.sourceIn(from, c.from, sourcePath)
	src.parents = c.parents
	return src, nil
}

// sourceIn returns the source of a pattern in a stage, which the instruction calls by a name.
func (b *build) sourceIn(from *stage, name, pattern string) source {
	// The owners in a build context are accounts of the user's machine, and mean nothing in the image.
	_, isContext := b.job.Contexts[name]
	return source{stage: from, pattern: pattern, keepOwners: !isContext}
}

// fileSource returns a source with a single file.
func (b *build) fileSource(name string, mode int64, content io.Reader) (source, error) {
	digest, err := b.MakeImage(func(tree *unpack.Tree) error { return tree.AddFile(name, mode, content) })
	if err != nil {
		return source{}, err
	}
	return source{stage: b.newStage(&image.Manifest{Image: digest}), pattern: name}, nil
}

// Download returns the content of a URL, if the build's rules allow the request.
func (j *Job) Download(ctx context.Context, address string) (io.ReadCloser, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, fmt.Errorf("read the URL: %w", err)
	}
	res, err := j.Web.Do(req)
	if err != nil {
		return nil, fmt.Errorf("download: %w", err)
	}
	if res.StatusCode != http.StatusOK {
		_ = res.Body.Close()
		return nil, errdefs.New(errdefs.TemplateFailed,
			"%.200s answered with status %d", req.URL.Redacted(), res.StatusCode).WithHint("check the URL")
	}
	return res.Body, nil
}

// download returns a source with the content of a URL. checksum is empty, or "sha256:" and the expected digest.
func (b *build) download(ctx context.Context, address, checksum string) (source, error) {
	parsed, err := url.Parse(address)
	if err != nil {
		return source{}, fmt.Errorf("read the URL: %w", err)
	}
	content, err := b.job.Download(ctx, address)
	if err != nil {
		return source{}, err
	}
	defer content.Close()

	hash := sha256.New()
	name := cmp.Or(strings.Trim(path.Base(parsed.Path), "/."), "download")
	src, err := b.fileSource(name, 0o600, io.TeeReader(content, hash))
	if err != nil {
		return source{}, err
	}
	actual := fmt.Sprintf("sha256:%x", hash.Sum(nil))
	if checksum != "" && actual != checksum {
		return source{}, errdefs.New(errdefs.TemplateFailed, "the download's checksum is %s", actual).
			WithHint("check the URL and --checksum")
	}
	return src, nil
}

// unpackArchives returns one source for each match of src. A match that is a tar archive is replaced by its contents.
func (b *build) unpackArchives(ctx context.Context, src source) ([]source, error) {
	var sources []source
	err := src.stage.withView(ctx, func(ctx context.Context, v *view) error {
		paths, err := v.glob(src.pattern)
		if err != nil {
			return err
		}
		for _, name := range paths {
			file := v.follow(name)
			writeContent := func(w io.Writer) error { return v.Copy(ctx, w, file, 0, file.Size) }
			if !file.Is(syscall.S_IFREG) || !isArchive(writeContent) {
				sources = append(sources, source{stage: src.stage, pattern: name, keepOwners: src.keepOwners})
				continue
			}

			digest, err := b.MakeImage(func(tree *unpack.Tree) error { return relay.Pipe(writeContent, tree.Add) })
			if err != nil {
				return err
			}
			contents := b.newStage(&image.Manifest{Image: digest})
			sources = append(sources, source{stage: contents, pattern: "/", keepOwners: true})
		}
		return nil
	})
	return sources, err
}

func isArchive(writeContent func(io.Writer) error) bool {
	var result bool
	// The writer usually fails, because only the start of its content is read.
	_ = relay.Pipe(writeContent, func(r io.Reader) error {
		result = unpack.IsArchive(r)
		return nil
	})
	return result
}
