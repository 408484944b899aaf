package kernel

import (
	"bytes"
	"debug/elf"
	"fmt"
	"path"
	"regexp"
	"strings"
)

// wanted are the modules that every guest loads, with those that they depend on. One that is not found is taken to be built in.
var wanted = []string{
	"crc32c_generic", // which others ask for by an alias
	"virtio_mmio", "virtio_blk", "virtio_net", "virtio_balloon", "erofs", "ext4", "overlay",
	"af_packet", "unix", "fuse", "tun",
	"tcp_diag", // by which the agent resets connections
}

type module struct {
	name    string
	content []byte
}

// catalogue reads each of a kernel's modules, by name.
type catalogue map[string]func() ([]byte, error)

var modulePattern = regexp.MustCompile(`^([\w-]+)\.ko(\.(xz|zst|gz))?$`)

func moduleName(file string) string {
	if match := modulePattern.FindStringSubmatch(path.Base(file)); match != nil {
		return strings.ReplaceAll(match[1], "-", "_")
	}
	return ""
}

func (c catalogue) add(file string, read func() ([]byte, error)) {
	if name := moduleName(file); name != "" {
		c[name] = read
	}
}

// choose takes the wanted modules out of the catalogue, each after those that it needs.
func (c catalogue) choose() (chosen []module, err error) {
	var take func(names []string) error
	take = func(names []string) error {
		for _, name := range names {
			name = strings.ReplaceAll(name, "-", "_")
			read := c[name]
			delete(c, name)
			if read == nil {
				continue
			}
			content, needs, err := open(read)
			if err != nil {
				return fmt.Errorf("the module %s: %w", name, err)
			} else if err := take(needs); err != nil {
				return err
			}
			chosen = append(chosen, module{name, content})
		}
		return nil
	}
	err = take(wanted)
	return chosen, err
}

// open reads a module's own list of what it needs, since a package has no modules.dep.
func open(read func() ([]byte, error)) (content []byte, needs []string, err error) {
	if content, err = read(); err != nil {
		return nil, nil, err
	} else if content, err = decompress(content); err != nil {
		return nil, nil, err
	}
	file, err := elf.NewFile(bytes.NewReader(content))
	if err != nil || file.Section(".modinfo") == nil {
		return content, nil, err
	}
	info, err := file.Section(".modinfo").Data()
	for field := range strings.SplitSeq(string(info), "\x00") {
		if list, ok := strings.CutPrefix(field, "depends="); ok {
			needs = strings.Split(list, ",")
		}
	}
	return content, needs, err
}
