package builder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"
	"github.com/moby/patternmatcher"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// copying is a COPY or an ADD.
type copying struct {
	instructions.SourcesAndDest

	Chown, Chmod string
	Exclude      []string
	Add          bool
	Checksum     string
	Unpack       *bool
}

// origin is some files to copy: those that a pattern matches in a stage.
type origin struct {
	in      *stage
	pattern string
	// owned keeps their owners.
	owned bool
}

// item is one match. A folder stands for what it holds.
type item struct {
	from  *view
	file  *snapshot.File
	name  string
	owned bool
}

func (s *stage) copy(ctx context.Context, text, from string, c copying) error {
	var source *stage
	var err error
	if len(c.SourcePaths) == 0 || c.Add && !slices.ContainsFunc(c.SourcePaths, func(name string) bool { return !isURL(name) }) {
		s.build.announce(text)
	} else if source, err = s.build.origin(ctx, from, s.index, text); err != nil {
		return err
	}
	_, isContext := s.build.job.Contexts[from]
	origins, err := s.origins(ctx, source, !isContext, c)
	if err != nil {
		return err
	}
	intoFolder := strings.HasSuffix(c.DestPath, "/") || path.Base(c.DestPath) == "."
	if c.DestPath, err = s.absolute(ctx, c.DestPath); err != nil {
		return err
	}
	if c.Chown == dockerfile.CurrentUser {
		c.Chown = s.User
	}
	return gather(ctx, origins, nil, func(ctx context.Context, items []item) error {
		sum, err := fingerprint(ctx, items)
		if err != nil {
			return err
		}
		return s.change(ctx, []any{"copy", sum, c.DestPath, intoFolder, c.Chown, c.Chmod, c.Exclude}, func(m *Machine) error {
			return s.look(ctx, func(ctx context.Context, v *view) error {
				p, err := newPlacing(v, c)
				if err == nil {
					err = p.placeAll(items, c.DestPath, intoFolder)
				}
				if err != nil {
					return err
				}
				return p.write(ctx, m)
			})
		})
	})
}

// gather lends fn all that some origins match.
func gather(ctx context.Context, origins []origin, items []item, fn func(context.Context, []item) error) error {
	if len(origins) == 0 {
		return fn(ctx, items)
	}
	return origins[0].in.look(ctx, func(ctx context.Context, v *view) error {
		rest := origins
		for ; len(rest) > 0 && rest[0].in == origins[0].in; rest = rest[1:] {
			names, err := v.match(rest[0].pattern)
			for _, name := range names {
				if f, _ := v.Find(name, true); f != nil {
					items = append(items, item{from: v, file: f, name: path.Base(name), owned: rest[0].owned})
				}
			}
			if err != nil {
				return err
			}
		}
		return gather(ctx, rest, items, fn)
	})
}

// match lists the names that a pattern stands for. One with a wildcard may match nothing.
func (v *view) match(pattern string) (names []string, err error) {
	if f, _ := v.Find(pattern, true); f != nil {
		return []string{pattern}, nil
	} else if !strings.ContainsAny(pattern, "*?[") {
		return nil, errdefs.New(errdefs.Invalid, "%.200q is not among the files to copy from", pattern).WithHint("check the path, and that .dockerignore does not leave it out")
	}
	names = []string{"/"}
	for step := range strings.SplitSeq(strings.TrimPrefix(path.Join("/", pattern), "/"), "/") {
		var next []string
		for _, name := range names {
			dir, _ := v.Find(name, true)
			files, err := v.List(dir)
			if err != nil {
				return nil, err
			}
			for _, f := range files {
				if ok, _ := path.Match(step, path.Base(f.Path)); ok {
					next = append(next, path.Join(name, path.Base(f.Path)))
				}
			}
		}
		names = next
	}
	return names, nil
}

// fingerprint leaves out times, so that a fresh checkout of the same files finds its step.
func fingerprint(ctx context.Context, items []item) (string, error) {
	sum := sha256.New()
	for _, it := range items {
		add := func(f *snapshot.File) error {
			fmt.Fprintf(sum, "%q %q %o %d %q\n", it.name, f.Path[len(it.file.Path):], f.Mode, f.Size, f.Target)
			if it.owned {
				fmt.Fprintln(sum, f.UID, f.GID)
			}
			if !f.Is(syscall.S_IFREG) {
				return nil
			}
			return it.from.Copy(ctx, sum, f, 0, f.Size)
		}
		if err := add(it.file); err != nil {
			return "", err
		} else if err := it.from.Walk(ctx, it.file, 0, add); err != nil {
			return "", err
		}
	}
	return fmt.Sprintf("%x", sum.Sum(nil)), nil
}

func newPlacing(v *view, c copying) (p *placing, err error) {
	p = &placing{into: v, placed: map[string]placed{}, chown: c.Chown != ""}
	if p.exclude, err = patternmatcher.New(c.Exclude); err != nil {
		return nil, err
	}
	if c.Chmod != "" {
		mode, err := strconv.ParseUint(c.Chmod, 8, 12)
		if err != nil {
			return nil, errdefs.New(errdefs.Invalid, "--chmod=%.20s is not supported", c.Chmod).WithHint("give the mode in octal, as in 755")
		}
		p.mode = new(uint32(mode))
	}
	if p.chown {
		var user snapshot.Account
		user, p.gid, err = v.owner(c.Chown)
		p.uid = user.ID
	}
	return p, err
}

// owner reads USER[:GROUP].
func (v *view) owner(spec string) (user snapshot.Account, gid uint32, err error) {
	name, groupName, _ := strings.Cut(spec, ":")
	user, known := v.users.Find(name)
	group, groupKnown := v.groups.Find(groupName)
	if !known || !groupKnown {
		return user, 0, errdefs.New(errdefs.Invalid, "the image has no user or group %.80q", spec).WithHint("add it in an earlier step, or give numbers")
	} else if groupName == "" {
		return user, user.Group, nil
	}
	return user, group.ID, nil
}

// mkdir makes a folder for a user, unless there is one.
func (s *stage) mkdir(ctx context.Context, dir, user string) error {
	return s.look(ctx, func(ctx context.Context, v *view) error {
		if f, _ := v.Find(dir, true); f.Is(syscall.S_IFDIR) {
			return nil
		}
		p, err := newPlacing(v, copying{Chown: user})
		if err == nil {
			_, err = p.folder(dir)
		}
		if err != nil {
			return err
		}
		return s.change(ctx, []any{"mkdir", dir, user}, func(m *Machine) error { return p.write(ctx, m) })
	})
}
