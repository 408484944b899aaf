// Package history looks into snapshots without starting them: at their files, and at what differs between two.
package history

import (
	"cmp"
	"context"
	"encoding/json"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"syscall"

	"github.com/paddock-run/paddock/internal/control/auditlog"
	"github.com/paddock-run/paddock/internal/control/sandboxes"
	"github.com/paddock-run/paddock/internal/control/snapshots"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/snapshot"
	"github.com/paddock-run/paddock/internal/template"
)

// Service holds those use cases.
type Service struct {
	Sandboxes *sandboxes.Service
	Snapshots *snapshots.Service
	Log       *auditlog.Service
}

// view is a snapshot's files, with the accounts that it has.
type view struct {
	*snapshot.View

	home          string
	users, groups map[uint32]string
}

// look lends fn a view of each snapshot. The last is not nil. Another that is stands for the template.
func (s *Service) look(ctx context.Context, snaps []*sandbox.Snapshot, fn func(context.Context, []*view) error) error {
	return s.Snapshots.Host.ReadImage(snaps[len(snaps)-1].Image, func(image fs.FS) error {
		return s.Snapshots.Read(ctx, snaps, func(ctx context.Context, stored []*snapshot.Stored) error {
			views, err := viewsOf(ctx, stored, image)
			if err != nil {
				return err
			}
			return fn(ctx, views)
		})
	})
}

func viewsOf(ctx context.Context, stored []*snapshot.Stored, image fs.FS) (views []*view, err error) {
	var t template.Manifest
	if err := json.Unmarshal(stored[len(stored)-1].GetTemplate(), &t); err != nil {
		return nil, err
	}
	for _, one := range stored {
		v := &view{}
		if v.View, err = one.View(ctx, image); err != nil {
			return nil, err
		}
		v.readAccounts(ctx, t.User)
		views = append(views, v)
	}
	return views, nil
}

// readAccounts does without the files that it cannot read, as a guest does.
func (v *view) readAccounts(ctx context.Context, user string) {
	user, _, _ = strings.Cut(cmp.Or(user, "root"), ":")
	v.home, v.users, v.groups = "/", map[uint32]string{}, map[uint32]string{}
	for name, accounts := range map[string]map[uint32]string{"/etc/passwd": v.users, "/etc/group": v.groups} {
		var text strings.Builder
		if f, _ := v.Find(name, true); f.Is(syscall.S_IFREG) {
			_ = v.Copy(ctx, &text, f, 0, snapshot.MaxText)
		}
		for line := range strings.Lines(text.String()) {
			fields := strings.Split(line, ":")
			if len(fields) < 3 {
				continue
			}
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
				accounts[uint32(id)] = cmp.Or(accounts[uint32(id)], strings.ToValidUTF8(fields[0], "?"))
			}
			if len(fields) > 5 && (fields[0] == user || fields[2] == user) && v.home == "/" {
				v.home = fields[5]
			}
		}
	}
}

// absolute starts a relative path, or ~, from the home of the template's user.
func (v *view) absolute(name string) (string, error) {
	if name == "" || len(name) > 4096 || strings.ContainsRune(name, 0) {
		return "", fault.New(fault.Invalid, "the path is empty, over 4096 bytes, or has a NUL byte").Next("check the path")
	}
	if name == "~" || strings.HasPrefix(name, "~/") {
		name = "." + name[1:]
	}
	if path.IsAbs(name) {
		return name, nil
	}
	return "/" + v.home + "/" + name, nil
}
