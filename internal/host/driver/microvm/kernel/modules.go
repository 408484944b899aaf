package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// requiredModules are the modules that every guest loads, together with their dependencies. A module that the kernel
// does not ship is assumed to be built in.
var requiredModules = []string{
	"crc32c_generic", // other modules ask for it by an alias, so they do not list it as a dependency
	"virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon", "erofs", "ext4", "overlay",
	"af_packet", "unix", "fuse", "tun",
	"tcp_diag", // the guest agent resets connections with it
}

// module is an uncompressed kernel module.
type module struct {
	name    string
	content []byte
}

// moduleCatalog maps the name of each module that a kernel ships to a function that reads the module's file.
type moduleCatalog map[string]func() ([]byte, error)

var moduleFilePattern = regexp.MustCompile(`^([\w-]+)\.ko(\.(xz|zst|gz))?$`)

// moduleName returns the name of the module in a file, or "" if the file is not a module.
func moduleName(file string) string {
	match := moduleFilePattern.FindStringSubmatch(path.Base(file))
	if match == nil {
		return ""
	}
	return canonicalName(match[1])
}

// canonicalName spells a module's name as the kernel does, which treats "-" and "_" as the same.
func canonicalName(name string) string { return strings.ReplaceAll(name, "-", "_") }

// add adds a file to the catalog if the file is a module.
func (c moduleCatalog) add(file string, read func() ([]byte, error)) {
	if name := moduleName(file); name != "" {
		c[name] = read
	}
}

// take returns the named modules, each after its dependencies. It removes them from the catalog, so that no module is
// returned twice.
func (c moduleCatalog) take(names []string) ([]module, error) {
	var modules []module
	for _, name := range names {
		name = canonicalName(name)
		read, ok := c[name]
		if !ok {
			continue
		}
		delete(c, name)

		content, dependsOn, err := readModule(read)
		if err != nil {
			return nil, fmt.Errorf("read the module %s: %w", name, err)
		}
		dependencies, err := c.take(dependsOn)
		if err != nil {
			return nil, err
		}
		modules = append(modules, dependencies...)
		modules = append(modules, module{name: name, content: content})
	}
	return modules, nil
}

// readModule returns a module's uncompressed content and its dependencies. The dependencies come from the module
// itself, because a kernel package has no modules.dep.
func readModule(read func() ([]byte, error)) (content []byte, dependsOn []string, err error) {
	raw, err := read()
	if err != nil {
		return nil, nil, err
	}
	content, err = decompress(raw)
	if err != nil {
		return nil, nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil {
		return nil, nil, fmt.Errorf("parse ELF: %w", err)
	}

	section := file.Section(".modinfo")
	if section == nil {
		return content, nil, nil
	}
	info, err := section.Data()
	if err != nil {
		return nil, nil, fmt.Errorf("read .modinfo: %w", err)
	}
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok {
			dependsOn = strings.Split(list, ",")
		}
	}
	return content, dependsOn, nil
}
