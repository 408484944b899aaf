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

// maxSize bounds the size of a kernel file or package, both before and after decompression.
const maxSize = 1 << 30

// releasePattern finds the release, as `uname -r` prints it, in an uncompressed kernel.
var releasePattern = regexp.MustCompile(`Linux version (\d[^\s/]*) `)

// loadFile loads a kernel from a vmlinux, a bzImage or a Debian package.
func loadFile(name string) (*loadedKernel, error) {
	content, err := os.ReadFile(name)
	if err != nil {
		return nil, err
	}
	if members, ok := bytes.CutPrefix(content, []byte("!<arch>\n")); ok {
		return loadDeb(members)
	}

	vmlinux, err := extractELF(content)
	if err != nil {
		return nil, err
	}
	// extractELF has checked that the pattern matches.
	release := string(releasePattern.FindSubmatch(vmlinux)[1])
	modules, err := findInstalledModules(name, release).take(requiredModules)
	if err != nil {
		return nil, err
	}
	return &loadedKernel{vmlinux: vmlinux, modules: modules}, nil
}

// findInstalledModules looks for the modules of a kernel where a distribution installs them: on this host, and in the
// tree whose /boot directory contains the kernel. If there are none, the kernel must have everything built in.
func findInstalledModules(kernelPath, release string) moduleCatalog {
	realPath, _ := filepath.EvalSymlinks(kernelPath)
	root := filepath.Dir(filepath.Dir(realPath))

	catalog := moduleCatalog{}
	for _, dir := range []string{"/lib/modules", root + "/lib/modules", root + "/usr/lib/modules"} {
		_ = filepath.WalkDir(filepath.Join(dir, release), func(name string, _ fs.DirEntry, _ error) error {
			catalog.add(name, func() ([]byte, error) { return os.ReadFile(name) })
			return nil
		})
	}
	return catalog
}

// loadDeb loads a kernel from a Debian package. members is the package's ar archive without its magic line.
func loadDeb(members []byte) (*loadedKernel, error) {
	// Each member has a header that begins with its name and has its decimal size at a fixed position.
	const (
		headerSize = 60
		sizeStart  = 48
		sizeEnd    = 58
	)
	for len(members) > headerSize {
		size, err := strconv.Atoi(strings.TrimSpace(string(members[sizeStart:sizeEnd])))
		if err != nil || size < 0 || size > len(members)-headerSize {
			break
		}
		if bytes.HasPrefix(members, []byte("data.tar")) {
			files, err := decompress(members[headerSize : headerSize+size])
			if err != nil {
				return nil, err
			}
			return loadTar(bytes.NewReader(files))
		}

		// Members are padded to an even length.
		next := headerSize + size + size%2
		members = members[min(next, len(members)):]
	}
	return nil, errors.New("the package is damaged or cut short")
}

// loadTar loads a kernel from the files of a Debian package.
func loadTar(r io.Reader) (*loadedKernel, error) {
	bzImage, catalog, err := readPackageFiles(tar.NewReader(r))
	if err != nil {
		return nil, err
	}
	// A download only reports its failure at the end of the stream.
	if _, err := io.Copy(io.Discard, r); err != nil {
		return nil, fmt.Errorf("read the package: %w", err)
	}
	if bzImage == nil {
		return nil, fmt.Errorf("the package has no kernel; %s only depends on the package that has it, "+
			"whose name includes a version", debianPackage)
	}

	vmlinux, err := extractELF(bzImage)
	if err != nil {
		return nil, err
	}
	modules, err := catalog.take(requiredModules)
	if err != nil {
		return nil, err
	}
	return &loadedKernel{vmlinux: vmlinux, modules: modules}, nil
}

// readPackageFiles returns the kernel in a package, or nil if there is none, and the package's modules.
func readPackageFiles(files *tar.Reader) ([]byte, moduleCatalog, error) {
	var bzImage []byte
	catalog := moduleCatalog{}
	for {
		header, err := files.Next()
		if errors.Is(err, io.EOF) {
			return bzImage, catalog, nil
		}
		if err != nil {
			return nil, nil, fmt.Errorf("read the package: %w", err)
		}

		isKernel := strings.HasPrefix(path.Base(header.Name), "vmlinuz")
		isModule := moduleName(header.Name) != ""
		if header.Typeflag != tar.TypeReg || (!isKernel && !isModule) {
			continue
		}
		content, err := io.ReadAll(files)
		if err != nil {
			return nil, nil, fmt.Errorf("read %s from the package: %w", header.Name, err)
		}
		if isKernel {
			bzImage = content
		}
		catalog.add(header.Name, func() ([]byte, error) { return content, nil })
	}
}
