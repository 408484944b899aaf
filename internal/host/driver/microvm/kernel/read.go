package kernel

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
)

// maxSize bounds a file, and what it unpacks to.
const maxSize = 1 << 30

var releasePattern = regexp.MustCompile(`Linux version (\d[^\s/]*) `)

// readFile takes a kernel's modules from where its distribution has them. With none there, all must be built in.
func readFile(name string) (*parts, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if members, ok := bytes.CutPrefix(content, []byte("!<arch>\n")); ok {
		return readDeb(members)
	}
	p := &parts{}
	if p.image, err = extractELF(content); err != nil {
		return nil, err
	}
	available := catalogue{}
	if release := releasePattern.FindSubmatch(p.image); release != nil {
		name, _ = filepath.EvalSymlinks(name)
		above := filepath.Dir(filepath.Dir(name))
		for _, dir := range []string{"/lib/modules", above + "/lib/modules", above + "/usr/lib/modules"} {
			_ = filepath.WalkDir(filepath.Join(dir, string(release[1])), func(name string, _ fs.DirEntry, _ error) error {
				available.add(name, func() ([]byte, error) { return os.ReadFile(name) })
				return nil
			})
		}
	}
	p.modules, err = available.choose()
	return p, err
}

// readDeb reads the members of an ar archive.
func readDeb(members []byte) (*parts, error) {
	const headerSize = 60
	for len(members) > headerSize {
		size, err := strconv.Atoi(strings.TrimSpace(string(members[48:58])))
		if err != nil || size < 0 || size > len(members)-headerSize {
			break
		}
		if bytes.HasPrefix(members, []byte("data.tar")) {
			files, err := decompress(members[headerSize : headerSize+size])
			if err != nil {
				return nil, err
			}
			return readTar(bytes.NewReader(files))
		}
		members = members[min(headerSize+size+size%2, len(members)):]
	}
	return nil, errors.New("the package is damaged or cut short")
}

func readTar(r io.Reader) (*parts, error) {
	var image []byte
	available := catalogue{}
	files := tar.NewReader(r)
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return nil, err
		}
		isKernel := strings.HasPrefix(path.Base(header.Name), "vmlinuz")
		if header.Typeflag != tar.TypeReg || !isKernel && moduleName(header.Name) == "" {
			continue
		}
		content, err := io.ReadAll(files)
		if err != nil {
			return nil, err
		} else if isKernel {
			image = content
		}
		available.add(header.Name, func() ([]byte, error) { return content, nil })
	}
	// The source's verdict comes with the end of its stream.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return nil, err
	} else if image == nil {
		return nil, fmt.Errorf("the package has no kernel; if it is %s, that only names the one with a version in its name", Package)
	}
	modules, modulesErr := available.choose()
	image, err := extractELF(image)
	return &parts{image, modules}, errors.Join(err, modulesErr)
}
