package files

import (
	"cmp"
	"path"
	"strings"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// target is the absolute path that a call acts on, and the user whose permissions apply.
type target struct {
	path string
	user *users.User
	// detailed asks for entries with the fields that take extra system calls.
	detailed bool
}

// resolve applies the sandbox's default user and working directory to a request's target.
func (s *Service) resolve(req *guestpb.Target) (target, error) {
	settings := s.settings()
	user, err := users.Lookup(cmp.Or(req.GetUser(), settings.GetUser()))
	if err != nil {
		return target{}, err
	}
	if req.GetPrivileged() {
		privileged := *user // The result of Lookup is shared.
		privileged.Privileged = true
		user = &privileged
	}
	return target{
		path:     user.Resolve(settings.GetCwd(), string(req.GetPath())),
		user:     user,
		detailed: req.GetDetailed(),
	}, nil
}

// asUser calls fn with the user's permissions, and converts its error with explain.
func (t target) asUser(fn func() error) error { return t.explain(t.user.Do(fn)) }

func trimTrailingSlashes(name string) string { return cmp.Or(strings.TrimRight(name, "/"), "/") }

// parentDir returns the directory that contains a path, with a trailing slash. Unlike path.Dir it does not clean the
// result, because only the kernel can resolve ".." correctly after a symbolic link.
func parentDir(name string) string {
	dir, _ := path.Split(trimTrailingSlashes(name))
	return dir
}
