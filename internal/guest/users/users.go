// Package users finds the guest's users and acts as them.
package users

import (
	"cmp"
	"fmt"
	"os/user"
	"path"
	"runtime"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// User is who a command or a file call runs as.
type User struct {
	Name     string
	Home     string
	UID, GID uint32
	Groups   []uint32
	// Privileged lets Do pass every check of permissions.
	Privileged bool
}

// Lookup finds NAME or UID, with an optional :GROUP. A number need not be
// listed in /etc/passwd, and neither need root, since some images have no such file.
func Lookup(spec string) (*User, error) {
	// Reading the files takes some thirty system calls, and seeing that they are unchanged two.
	key := lookupKey{spec: spec}
	_ = unix.Stat("/etc/passwd", &key.passwd)
	_ = unix.Stat("/etc/group", &key.group)
	key.passwd.Atim, key.group.Atim = unix.Timespec{}, unix.Timespec{}
	if last := lastLookup.Load(); last != nil && last.key == key {
		return last.user, nil
	}
	u, err := lookup(spec)
	if err == nil {
		lastLookup.Store(&lookupResult{key, u})
	}
	return u, err
}

type (
	lookupKey struct {
		spec          string
		passwd, group unix.Stat_t
	}
	lookupResult struct {
		key  lookupKey
		user *User
	}
)

var lastLookup atomic.Pointer[lookupResult]

func lookup(spec string) (*User, error) {
	name, group, _ := strings.Cut(spec, ":")
	u, err := lookupUser(cmp.Or(name, "root"))
	if err != nil || group == "" {
		return u, err
	}
	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	gid, ok := number(group)
	if !ok {
		return nil, errdefs.New(errdefs.Invalid, "the sandbox has no group %q", group).WithHint("choose one from its /etc/group")
	}
	u.GID = gid
	return u, nil
}

func lookupUser(name string) (*User, error) {
	find := user.Lookup
	id, numeric := number(name)
	if numeric {
		find = user.LookupId
	}
	found, err := find(name)
	switch {
	case err == nil:
	case name == "root" || numeric && id == 0:
		return &User{Name: "root", Home: "/"}, nil
	case numeric:
		return &User{Name: name, Home: "/", UID: id, GID: id}, nil
	default:
		return nil, errdefs.New(errdefs.Invalid, "the sandbox has no user %q", name).WithHint("choose one from its /etc/passwd, such as root")
	}
	u := &User{Name: found.Username, Home: cmp.Or(found.HomeDir, "/")}
	u.UID, _ = number(found.Uid)
	u.GID, _ = number(found.Gid)
	groups, _ := found.GroupIds() // an image need not have /etc/group
	for _, group := range groups {
		if gid, ok := number(group); ok {
			u.Groups = append(u.Groups, gid)
		}
	}
	return u, nil
}

func number(s string) (uint32, bool) {
	n, err := strconv.ParseUint(s, 10, 31)
	return uint32(n), err == nil
}

// Resolve makes a path absolute: ~ is the user's home, and a relative path
// starts from cwd, or from the home if cwd is empty. The rest is left to the
// kernel, because tidying a/../b would be wrong where a is a link.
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

// Do runs fn with the user's rights on files. They hold for fn's own goroutine only.
func (u *User) Do(fn func() error) error {
	if u.UID == 0 && u.GID == 0 {
		return fn()
	}
	runtime.LockOSThread()
	defer func() {
		// A thread that could not be restored stays locked, and dies with the goroutine.
		if (&User{}).assume() == nil {
			runtime.UnlockOSThread()
		}
	}()
	if err := u.assume(); err != nil {
		return fmt.Errorf("act as %s: %w", u.Name, err)
	}
	return fn()
}

// assume relies on these calls of x/sys changing one thread, unlike those of package syscall.
func (u *User) assume() error {
	groups := make([]int, len(u.Groups))
	for i, gid := range u.Groups {
		groups[i] = int(gid)
	}
	if err := unix.Setgroups(groups); err != nil {
		return err
	}
	if err := unix.Setfsgid(int(u.GID)); err != nil {
		return err
	}
	if err := unix.Setfsuid(int(u.UID)); err != nil || !u.Privileged {
		return err
	}
	// That has only put aside the thread's capabilities over files.
	header := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}
	sets := [2]unix.CapUserData{}
	if err := unix.Capget(&header, &sets[0]); err != nil {
		return err
	}
	sets[0].Effective, sets[1].Effective = sets[0].Permitted, sets[1].Permitted
	return unix.Capset(&header, &sets[0])
}

// Names turns IDs into names for one listing. Its zero value is ready.
type Names struct{ known map[string]string }

// User returns the name of a user, or the number if there is none.
func (n *Names) User(uid uint32) string {
	return n.name("u", uid, func(id string) string {
		if u, err := user.LookupId(id); err == nil {
			return u.Username
		}
		return id
	})
}

// Group returns the name of a group, or the number if there is none.
func (n *Names) Group(gid uint32) string {
	return n.name("g", gid, func(id string) string {
		if g, err := user.LookupGroupId(id); err == nil {
			return g.Name
		}
		return id
	})
}

func (n *Names) name(kind string, id uint32, lookup func(string) string) string {
	text := strconv.FormatUint(uint64(id), 10)
	name, ok := n.known[kind+text]
	if !ok {
		if n.known == nil {
			n.known = map[string]string{}
		}
		name = strings.ToValidUTF8(lookup(text), "?")
		n.known[kind+text] = name
	}
	return name
}
