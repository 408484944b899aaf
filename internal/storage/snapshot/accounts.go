package snapshot

import (
	"cmp"
	"context"
	"strconv"
	"strings"
	"syscall"
)

// maxAccountsSize is how much of /etc/passwd or /etc/group is read.
const maxAccountsSize = 1 << 20

// Account is a user or a group.
type Account struct {
	Name string
	ID   uint32
	// Home and Group are a user's home directory and primary group. They mean nothing for a group.
	Home  string
	Group uint32
}

// Accounts is the content of /etc/passwd or of /etc/group.
type Accounts []Account

// Accounts reads the view's users and groups. Like the guest agent, it ignores a file or a line that it cannot read.
func (v *View) Accounts(ctx context.Context) (users, groups Accounts) {
	return v.readAccounts(ctx, "/etc/passwd"), v.readAccounts(ctx, "/etc/group")
}

func (v *View) readAccounts(ctx context.Context, path string) Accounts {
	file, err := v.Find(path, true)
	if err != nil || !file.Is(syscall.S_IFREG) {
		return nil
	}
	var text strings.Builder
	_ = v.Copy(ctx, &text, file, 0, maxAccountsSize) // the lines before an error are still of use

	var accounts Accounts
	for line := range strings.Lines(text.String()) {
		if account, ok := parseAccount(line); ok {
			accounts = append(accounts, account)
		}
	}
	return accounts
}

// parseAccount parses NAME:PASSWORD:ID:GROUP:COMMENT:HOME, in which the fields after the ID are optional.
func parseAccount(line string) (Account, bool) {
	var fields [6]string
	copy(fields[:], strings.Split(strings.TrimSpace(line), ":"))
	id, err := strconv.ParseUint(fields[2], 10, 32)
	if err != nil {
		return Account{}, false
	}
	group, _ := strconv.ParseUint(fields[3], 10, 32) // in /etc/group, this field is the list of members
	return Account{
		Name:  strings.ToValidUTF8(fields[0], "?"),
		ID:    uint32(id),
		Home:  cmp.Or(fields[5], "/"),
		Group: uint32(group),
	}, true
}

// Find looks up an account by its name or its number. An empty string means root. A number, and root, are valid even if
// they are not listed.
func (a Accounts) Find(nameOrID string) (Account, bool) {
	nameOrID = cmp.Or(nameOrID, "root")
	number, err := strconv.ParseUint(nameOrID, 10, 31)
	isNumber := err == nil
	id := uint32(number)

	for _, account := range a {
		if account.Name == nameOrID || (isNumber && account.ID == id) {
			return account, true
		}
	}
	return Account{Name: nameOrID, ID: id, Home: "/", Group: id}, isNumber || nameOrID == "root"
}

// Name returns the name of the account with an ID, or the ID in decimal if it is not listed.
func (a Accounts) Name(id uint32) string {
	for _, account := range a {
		if account.ID == id {
			return account.Name
		}
	}
	return strconv.FormatUint(uint64(id), 10)
}
