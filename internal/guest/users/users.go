// Package users looks up the users of a sandbox, and accesses files with their permissions. It runs in the guest agent.
package users

import (
	"cmp"
	"os/user"
	"path"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// User is the identity under which a command runs or a file is accessed.
type User struct {
	Name   string
	Home   string
	UID    uint32
	GID    uint32
	Groups []uint32
	// Privileged makes Do bypass permission checks as root does. New files still belong to the user.
	Privileged bool
}

// cacheKey is a lookup's argument, with the state of the files that its result depends on.
type cacheKey struct {
	spec   string
	passwd unix.Stat_t
	group  unix.Stat_t
}

type cacheEntry struct {
	key  cacheKey
	user *User
}

// lastLookup caches the latest result. Reading the files takes some thirty system calls, and checking that they are
// unchanged takes two.
var lastLookup atomic.Pointer[cacheEntry]

// Lookup finds a user by NAME or UID, with an optional :GROUP, as `docker run --user` does. A number need not be listed
// in /etc/passwd, and neither need root, because some images have no such file. The caller must not modify the result.
func Lookup(spec string) (*User, error) {
	key := cacheKey{spec: spec, passwd: fileVersion("/etc/passwd"), group: fileVersion("/etc/group")}
	if last := lastLookup.Load(); last != nil && last.key == key {
		return last.user, nil
	}

	u, err := lookupUncached(spec)
	if err != nil {
		return nil, err
	}
	lastLookup.Store(&cacheEntry{key: key, user: u})
	return u, nil
}

// fileVersion returns a value that changes whenever the file does, but not when the file is read.
func fileVersion(name string) unix.Stat_t {
	var stat unix.Stat_t
	_ = unix.Stat(name, &stat) // A missing file has the zero version.
	stat.Atim = unix.Timespec{}
	return stat
}

func lookupUncached(spec string) (*User, error) {
	name, group, _ := strings.Cut(spec, ":")
	u, err := lookupUser(cmp.Or(name, "root"))
	if err != nil {
		return nil, err
	}
	if group == "" {
		return u, nil
	}

	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	gid, ok := parseID(group)
	if !ok {
		return nil, errdefs.New(errdefs.Invalid, "the sandbox has no group %q", group).
			WithHint("choose a group from its /etc/group")
	}
	u.GID = gid
	return u, nil
}

func lookupUser(name string) (*User, error) {
	lookup := user.Lookup
	id, isNumeric := parseID(name)
	if isNumeric {
		lookup = user.LookupId
	}
	if account, err := lookup(name); err == nil {
		return fromAccount(account), nil
	}

	if name == "root" || (isNumeric && id == 0) {
		return &User{Name: "root", Home: "/"}, nil
	}
	if isNumeric {
		return &User{Name: name, Home: "/", UID: id, GID: id}, nil
	}
	// The server's E2B API recognizes this error by the start of its message.
	return nil, errdefs.New(errdefs.Invalid, "the sandbox has no user %q", name).
		WithHint("choose a user from its /etc/passwd, such as root")
}

func fromAccount(account *user.User) *User {
	u := &User{Name: account.Username, Home: cmp.Or(account.HomeDir, "/")}
	u.UID, _ = parseID(account.Uid)
	u.GID, _ = parseID(account.Gid)
	groups, _ := account.GroupIds() // An image need not have /etc/group.
	for _, group := range groups {
		if gid, ok := parseID(group); ok {
			u.Groups = append(u.Groups, gid)
		}
	}
	return u
}

func parseID(s string) (uint32, bool) {
	id, err := strconv.ParseUint(s, 10, 31)
	return uint32(id), err == nil
}

// Resolve makes a path absolute. "~" is the user's home directory. A relative path starts from cwd, or from the home
// directory if cwd is empty. The path is not cleaned, because shortening a/../b is wrong if a is a symbolic link.
func (u *User) Resolve(cwd, name string) string {
	switch {
	case path.IsAbs(name):
		return name
	case name == "~" || strings.HasPrefix(name, "~/"):
		cwd = u.Home
		name = strings.TrimPrefix(name[1:], "/")
	case cwd == "":
		cwd = u.Home
	}

	name = strings.TrimPrefix(name, "./")
	if name == "" || name == "." {
		return cwd
	}
	return strings.TrimSuffix(cwd, "/") + "/" + name
}
