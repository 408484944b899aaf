package harness

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	catalogue "github.com/paddock-run/paddock/internal/control/jobs/agents/catalog"
	"github.com/paddock-run/paddock/internal/control/templates"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/debian"
	builtin "github.com/paddock-run/paddock/templates"
)

// nobody is the least privileged user. It has no home directory, subordinate IDs or cgroup.
const nobody = 65534

// Base returns the base template, which must have been built.
func Base() (*image.Manifest, error) { return Template(image.Default) }

// Template returns the manifest of a built-in template, which must have been built.
func Template(name string) (*image.Manifest, error) {
	service, err := templates.Load(builtin.Sources, image.Cache{Dir: Cache()}, debian.Source{}, &catalogue.Catalog{})
	if err != nil {
		return nil, err
	}
	found, err := service.Peek(name)
	if err == nil && found.Image == "" {
		err = fmt.Errorf("the %s template is not in the cache; run `make %[1]s` first", name)
	}
	return found, err
}

// OwnCache gives the server a private cache that holds only the template manifests, the kernels and the base image.
func (s *Server) OwnCache() error {
	base, err := Base()
	if err != nil {
		return err
	}
	shared := s.Cache
	s.Cache = filepath.Join(s.Dir, "cache")
	manifests, _ := filepath.Glob(filepath.Join(shared, "templates", "*"))
	kernels, _ := filepath.Glob(filepath.Join(shared, "kernels", "*", "*"))
	for _, name := range append(append(manifests, kernels...), image.Cache{Dir: shared}.ImagePath(base.Image)) {
		err = errors.Join(err, linkOrCopy(name, s.Cache+strings.TrimPrefix(name, shared)))
	}
	return err
}

// DropRoot makes the server and the CLI run as an unprivileged user, with a private cache. It does nothing unless the
// caller is root.
func (s *Server) DropRoot() error {
	if os.Geteuid() != 0 {
		return nil
	}
	err := s.OwnCache()
	s.User = &syscall.Credential{Uid: nobody, Gid: nobody}
	if !strings.HasPrefix(s.Program, s.Dir) {
		program := filepath.Join(s.Dir, "paddock")
		err = errors.Join(err, linkOrCopy(s.Program, program))
		s.Program = program
	}
	return errors.Join(err, filepath.WalkDir(s.Dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			err = os.Chown(name, nobody, nobody)
		}
		return err
	}))
}

// linkOrCopy hard-links a file, or copies it if the link fails.
func linkOrCopy(from, to string) error {
	if err := os.MkdirAll(filepath.Dir(to), 0o755); err != nil {
		return err
	}
	if os.Link(from, to) == nil {
		return nil
	}

	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer source.Close()
	copied, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o755)
	if err != nil {
		return err
	}
	_, err = io.Copy(copied, source)
	return errors.Join(err, copied.Close())
}

// Processes lists the live processes whose command line mentions text, and their descendants.
func Processes(text string) []int {
	entries, _ := os.ReadDir("/proc")
	children := map[int][]int{}
	var found []int
	for _, entry := range entries {
		pid, err := strconv.Atoi(entry.Name())
		if err != nil || strings.HasPrefix(Status(pid, "State"), "Z") {
			continue
		}
		parent, _ := strconv.Atoi(Status(pid, "PPid"))
		if line, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline"); strings.Contains(string(line), text) {
			found = append(found, pid)
		} else {
			children[parent] = append(children[parent], pid)
		}
	}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
	}
	return found
}

// Status returns the first word of a field in /proc/PID/status, or "" if the process or the field is missing.
func Status(pid int, field string) string {
	status, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/status")
	_, rest, _ := strings.Cut("\n"+string(status), "\n"+field+":")
	if words := strings.Fields(rest); len(words) > 0 {
		return words[0]
	}
	return ""
}

// Descriptors counts a process's open files.
func Descriptors(pid int) int {
	all, _ := os.ReadDir(fmt.Sprint("/proc/", pid, "/fd"))
	return len(all)
}

// Kilobytes reads a field of /proc/PID/status that is given in kilobytes, and returns it in bytes.
func Kilobytes(pid int, field string) int64 {
	n, _ := strconv.ParseInt(Status(pid, field), 10, 64)
	return n << 10
}
