package builder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strings"
	"syscall"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// copyInstruction is a COPY or an ADD.
type copyInstruction struct {
	instructions.SourcesAndDest

	// from is the value of --from. It is empty for the main build context.
	from    string
	chown   string
	chmod   string
	exclude []string
	// parents keeps the directories above each source.
	parents bool

	// The remaining fields are set only for an ADD.
	isAdd      bool
	checksum   string
	unpack     *bool
	keepGitDir *bool
}

func newCopy(c *instructions.CopyCommand) copyInstruction {
	return copyInstruction{
		SourcesAndDest: c.SourcesAndDest,
		from:           c.From,
		chown:          c.Chown,
		chmod:          c.Chmod,
		exclude:        c.ExcludePatterns,
		parents:        c.Parents,
	}
}

func newAdd(c *instructions.AddCommand) copyInstruction {
	return copyInstruction{
		SourcesAndDest: c.SourcesAndDest,
		chown:          c.Chown,
		chmod:          c.Chmod,
		exclude:        c.ExcludePatterns,
		isAdd:          true,
		checksum:       c.Checksum,
		unpack:         c.Unpack,
		keepGitDir:     c.KeepGitDir,
	}
}

// downloads reports whether one of the instruction's sources is a URL, of a file or of a Git repository.
func (c copyInstruction) downloads(sourcePath string) bool {
	return c.isAdd && (strings.HasPrefix(sourcePath, "https://") || strings.HasPrefix(sourcePath, "http://"))
}

// readsFiles reports whether the instruction has a source that is neither a URL nor a here-document.
func (c copyInstruction) readsFiles() bool {
	return slices.ContainsFunc(c.SourcePaths, func(sourcePath string) bool { return !c.downloads(sourcePath) })
}

// unpacks reports whether archives in a source are unpacked. By default, only local archives are.
func (c copyInstruction) unpacks(sourcePath string) bool {
	if c.unpack != nil {
		return *c.unpack
	}
	return c.isAdd && !c.downloads(sourcePath)
}

// match is one file or directory that a source matches. Copying a directory copies its contents.
type match struct {
	view *view
	file *snapshot.File
	// name is the base name that was matched, which differs from the file's if it is a symbolic link.
	name       string
	keepOwners bool
	// only, unless it is nil, has the paths below a directory that are to be copied. See parents.go.
	only map[string]bool
}

func (m match) includes(file *snapshot.File) bool {
	return m.only == nil || file == m.file || m.only[file.Path]
}

// copy executes a COPY or an ADD. text is the instruction as it was written.
func (s *stage) copy(ctx context.Context, text string, c copyInstruction) error {
	var from *stage
	var err error
	if c.readsFiles() {
		from, err = s.build.resolveStage(ctx, c.from, s.index, func() { s.build.announce(text) })
		if err != nil {
			return err
		}
	} else {
		s.build.announce(text)
	}
	sources, err := s.build.sourcesOf(ctx, c, from)
	if err != nil {
		return err
	}

	destIsDir := strings.HasSuffix(c.DestPath, "/") || path.Base(c.DestPath) == "."
	c.DestPath, err = s.absolute(ctx, c.DestPath)
	if err != nil {
		return err
	}
	if c.chown == dockerfile.CurrentUser {
		c.chown = s.User
	}

	return withMatches(ctx, sources, nil, func(ctx context.Context, matches []match) error {
		return s.copyMatches(ctx, c, matches, destIsDir)
	})
}

func (s *stage) copyMatches(ctx context.Context, c copyInstruction, matches []match, destIsDir bool) error {
	digest, err := fingerprint(ctx, matches)
	if err != nil {
		return err
	}
	inputs := []any{"copy", digest, c.DestPath, destIsDir, c.chown, c.chmod, c.exclude}

	return s.runStep(ctx, inputs, func(box *Sandbox) error {
		return s.writePlan(ctx, box, c, func(plan *copyPlan) error { return plan.addMatches(matches, c.DestPath, destIsDir) })
	})
}

// writePlan has fill plan a copy with an instruction's options, and writes the planned files to the stage's sandbox.
func (s *stage) writePlan(ctx context.Context, box *Sandbox, c copyInstruction, fill func(*copyPlan) error) error {
	return s.withView(ctx, func(ctx context.Context, dest *view) error {
		plan, err := newCopyPlan(dest, c)
		if err != nil {
			return err
		}
		if err := fill(plan); err != nil {
			return err
		}
		return plan.write(ctx, box)
	})
}

// withMatches calls fn with the earlier matches and all that the sources match. A match is readable only while its view
// is open, so withMatches recurses to keep the view of every source's stage open at once.
func withMatches(
	ctx context.Context, sources []source, matches []match, fn func(context.Context, []match) error,
) error {
	if len(sources) == 0 {
		return fn(ctx, matches)
	}
	from := sources[0].stage
	return from.withView(ctx, func(ctx context.Context, v *view) error {
		for len(sources) > 0 && sources[0].stage == from {
			found, err := sources[0].matchesIn(ctx, v)
			if err != nil {
				return err
			}
			matches = append(matches, found...)
			sources = sources[1:]
		}
		return withMatches(ctx, sources, matches, fn)
	})
}

// fingerprint hashes the matched files for a cache key. It leaves out their times, so that a fresh checkout of the same
// files still hits the cache.
func fingerprint(ctx context.Context, matches []match) (string, error) {
	hash := sha256.New()
	for _, m := range matches {
		add := func(file *snapshot.File) error {
			if !m.includes(file) {
				return nil
			}
			relativePath := file.Path[len(m.file.Path):]
			fmt.Fprintf(hash, "%q %q %o %d %q\n", m.name, relativePath, file.Mode, file.Size, file.Target)
			if m.keepOwners {
				fmt.Fprintln(hash, file.UID, file.GID)
			}
			if !file.Is(syscall.S_IFREG) {
				return nil
			}
			return m.view.Copy(ctx, hash, file, 0, file.Size)
		}
		if err := add(m.file); err != nil {
			return "", err
		}
		if err := m.view.Walk(ctx, m.file, 0, add); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}
