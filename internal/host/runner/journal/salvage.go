package journal

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strconv"
)

// archivedBootID is the boot ID in an archive of a complete journal. It is valid on every host and after any reboot.
const archivedBootID = "packed"

// Salvage calls handle with each segment that a dead runner has left in its directory, oldest first. complete is false
// if events may be missing.
func Salvage(runnerDir fs.FS, handle func(Batch) error) (complete bool, err error) {
	complete = isFromThisBoot(runnerDir)

	names, _ := fs.Glob(runnerDir, Dir+"/[0-9]*") // Only a malformed pattern is an error.
	for _, name := range names {
		batch, err := readSegment(runnerDir, name)
		if err != nil {
			complete = false
			continue
		}
		if err := handle(batch); err != nil {
			return false, err
		}
	}
	return complete, nil
}

func isFromThisBoot(runnerDir fs.FS) bool {
	id, err := fs.ReadFile(runnerDir, path.Join(Dir, bootFile))
	return err == nil && (bytes.Equal(id, bootID()) || string(id) == archivedBootID)
}

func readSegment(runnerDir fs.FS, name string) (Batch, error) {
	start, err := strconv.ParseInt(path.Base(name), 10, 64)
	if err != nil {
		return Batch{}, fmt.Errorf("parse the segment's name: %w", err)
	}
	lines, err := fs.ReadFile(runnerDir, name)
	if err != nil {
		return Batch{}, fmt.Errorf("read the segment: %w", err)
	}
	return Batch{Lines: lines, End: start + int64(len(lines))}, nil
}

// WriteArchive writes a dead runner's journal as a ZIP archive. On any host, Salvage gives the same result for the
// archive as it does here for the runner's directory.
func WriteArchive(w io.Writer, runnerDir fs.FS) error {
	archive := zip.NewWriter(w)
	err := addJournal(archive, runnerDir)
	if err := errors.Join(err, archive.Close()); err != nil {
		return fmt.Errorf("archive the journal: %w", err)
	}
	return nil
}

func addJournal(archive *zip.Writer, runnerDir fs.FS) error {
	complete, err := Salvage(runnerDir, func(batch Batch) error {
		start := batch.End - int64(len(batch.Lines))
		return addFile(archive, segmentName(start), batch.Lines)
	})
	if err != nil || !complete {
		return err
	}
	return addFile(archive, bootFile, []byte(archivedBootID))
}

func addFile(archive *zip.Writer, name string, content []byte) error {
	file, err := archive.Create(path.Join(Dir, name))
	if err != nil {
		return fmt.Errorf("add %s: %w", name, err)
	}
	if _, err := file.Write(content); err != nil {
		return fmt.Errorf("write %s: %w", name, err)
	}
	return nil
}
