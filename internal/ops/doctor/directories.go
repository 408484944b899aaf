package doctor

import (
	"fmt"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/server"
)

// directory is one of the server's directories, which may not exist yet.
type directory struct {
	// name is the name of both the check and the setting.
	name string
	path string
	// existing is path, or else its nearest ancestor that exists, and stats describes that one's file system.
	existing string
	stats    unix.Statfs_t
}

func statDirectory(name, path string) *directory {
	dir := &directory{name: name, path: path, existing: path}
	for unix.Statfs(dir.existing, &dir.stats) != nil && dir.existing != "/" {
		dir.existing = filepath.Dir(dir.existing)
	}
	return dir
}

func checkHome(config server.Config) Finding {
	dir := statDirectory("home", config.Home)
	if !dir.isWritable() {
		return dir.problem(Fail, "cannot be written", "a directory that you own")
	}

	finding := dir.checkSpace(config.Reserve)
	if finding.Status == OK && dir.stats.Type == unix.TMPFS_MAGIC {
		return dir.problem(Warn, "is in memory, so sandboxes' files count toward their memory limit", "a directory on a disk")
	}
	return finding
}

// checkCache accepts a read-only or full cache once the base template is in it.
func checkCache(config server.Config, baseIsBuilt bool) Finding {
	dir := statDirectory("cache", config.Cache)
	if !baseIsBuilt && !dir.isWritable() {
		return dir.problem(Fail, "cannot be written", "a directory that you own")
	}
	if dir.stats.Flags&unix.ST_NOEXEC != 0 {
		return dir.problem(Fail, "is mounted noexec", "a directory from which programs can run")
	}

	if baseIsBuilt {
		return dir.checkSpace(0)
	}
	return dir.checkSpace(templateBuildSpace)
}

// isWritable appends "/." so that a path that is not a directory fails too.
func (d *directory) isWritable() bool { return unix.Access(d.existing+"/.", unix.W_OK) == nil }

func (d *directory) checkSpace(needed int64) Finding {
	free := int64(d.stats.Bavail) * d.stats.Bsize
	detail := fmt.Sprintf("%s, with %s free", d.path, sandbox.FormatBytes(free))
	finding := Finding{Check: d.name, Status: OK, Detail: detail}
	if free < needed {
		finding.Status = Fail
		finding.Fix = fmt.Sprintf("free %s there, or set %s to another directory", sandbox.FormatBytes(needed), d.variable())
	}
	return finding
}

// problem returns a finding whose fix is to move the directory to a better place.
func (d *directory) problem(status, cause, betterPlace string) Finding {
	return Finding{
		Check:  d.name,
		Status: status,
		Detail: d.path + " " + cause,
		Fix:    fmt.Sprintf("set %s to %s", d.variable(), betterPlace),
	}
}

func (d *directory) variable() string { return "PADDOCK_" + strings.ToUpper(d.name) }
