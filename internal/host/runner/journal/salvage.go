package journal

import (
	"archive/zip"
	"bytes"
	"errors"
	"io"
	"io/fs"
	"strconv"
	"strings"
)

// packed stands for the boot in a journal that was read during the one that wrote it.
const packed = "packed"

func sameBoot(runnerDir fs.FS) bool {
	boot, err := fs.ReadFile(runnerDir, Dir+"/"+bootFile)
	return err == nil && (bytes.Equal(boot, bootID()) || string(boot) == packed)
}

// Salvage passes take what a dead runner left in its folder. whole is false if events may be missing.
func Salvage(runnerDir fs.FS, take func(Batch) error) (whole bool, err error) {
	whole = sameBoot(runnerDir)
	names, _ := fs.Glob(runnerDir, Dir+"/[0-9]*")
	for _, name := range names {
		start, nameErr := strconv.ParseInt(strings.TrimPrefix(name, Dir+"/"), 10, 64)
		content, readErr := fs.ReadFile(runnerDir, name)
		if nameErr != nil || readErr != nil {
			whole = false
		} else if err := take(Batch{Lines: content, End: start + int64(len(content))}); err != nil {
			return false, err
		}
	}
	return whole, nil
}

// Pack writes a ZIP archive that Salvage takes for the folder, on any host.
func Pack(w io.Writer, runnerDir fs.FS) error {
	archive := zip.NewWriter(w)
	add := func(name string, content []byte) error {
		file, err := archive.Create(Dir + "/" + name)
		if err == nil {
			_, err = file.Write(content)
		}
		return err
	}
	whole, err := Salvage(runnerDir, func(b Batch) error { return add(segmentName(b.End-int64(len(b.Lines))), b.Lines) })
	if whole {
		err = add(bootFile, []byte(packed))
	}
	return errors.Join(err, archive.Close())
}
