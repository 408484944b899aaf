package snapshot

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"syscall"
)

// Account is a user or a group.
type Account struct {
	Name, Home string
	ID, Group  uint32
}

// Accounts are the lines of /etc/passwd or /etc/group.
type Accounts []Account

// Accounts does without the files that it cannot read, as a guest does.
func (v *View) Accounts(ctx context.Context) (users, groups Accounts) {
	read := func(name string) (accounts Accounts) {
		var text strings.Builder
		if f, _ := v.Find(name, true); f.Is(syscall.S_IFREG) {
			_ = v.Copy(ctx, &text, f, 0, MaxText)
		}
		for line := range strings.Lines(text.String()) {
			fields := strings.Split(strings.TrimSpace(line)+"::::::", ":")
			group, _ := strconv.ParseUint(fields[3], 10, 32)
			if id, err := strconv.ParseUint(fields[2], 10, 32); err == nil {
				accounts = append(accounts, Account{Name: strings.ToValidUTF8(fields[0], "?"), Home: cmp.Or(fields[5], "/"), ID: uint32(id), Group: uint32(group)})
			}
		}
		return accounts
	}
	return read("/etc/passwd"), read("/etc/group")
}

// Find takes a name or a number. Neither a number nor root need be listed.
func (all Accounts) Find(ref string) (Account, bool) {
	ref = cmp.Or(ref, "root")
	id, notNumber := strconv.ParseUint(ref, 10, 31)
	for _, a := range all {
		if a.Name == ref || notNumber == nil && a.ID == uint32(id) {
			return a, true
		}
	}
	return Account{Name: ref, Home: "/", ID: uint32(id), Group: uint32(id)}, notNumber == nil || ref == "root"
}

// Name returns that of an ID, or else the number.
func (all Accounts) Name(id uint32) string {
	for _, a := range all {
		if a.ID == id {
			return a.Name
		}
	}
	return strconv.FormatUint(uint64(id), 10)
}
