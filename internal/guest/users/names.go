package users

import (
	"os/user"
	"strconv"
	"strings"
)

// NameCache maps user and group IDs to names. It never notices a change, so use a new cache for each request. The zero
// value is ready to use.
type NameCache struct {
	users  map[uint32]string
	groups map[uint32]string
}

// User returns the name of a user, or the ID in decimal if the user has no name.
func (c *NameCache) User(uid uint32) string {
	if name, ok := c.users[uid]; ok {
		return name
	}
	name := strconv.FormatUint(uint64(uid), 10)
	if found, err := user.LookupId(name); err == nil {
		name = strings.ToValidUTF8(found.Username, "?")
	}

	if c.users == nil {
		c.users = map[uint32]string{}
	}
	c.users[uid] = name
	return name
}

// Group returns the name of a group, or the ID in decimal if the group has no name.
func (c *NameCache) Group(gid uint32) string {
	if name, ok := c.groups[gid]; ok {
		return name
	}
	name := strconv.FormatUint(uint64(gid), 10)
	if found, err := user.LookupGroupId(name); err == nil {
		name = strings.ToValidUTF8(found.Name, "?")
	}

	if c.groups == nil {
		c.groups = map[uint32]string{}
	}
	c.groups[gid] = name
	return name
}
