package snapshot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"syscall"

	"github.com/erofs/go-erofs"
	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/storage/chunk"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
)

// This file has what an undo needs to put files back exactly, beyond what a listing of changes shows.

// Inode identifies a file apart from its names. It can be compared within one view, and with the next snapshot's.
type Inode struct {
	Number  uint64
	InImage bool
}

// Inode returns the file's identity.
func (f *File) Inode() Inode {
	if f.entry == nil {
		return Inode{Number: uint64(f.imageStat().Ino), InImage: true}
	}
	return Inode{Number: f.entry.GetInode()}
}

// Linked reports whether the file has several hard links.
func (f *File) Linked() bool {
	if f.entry == nil {
		return f.imageStat().Nlink > 1 && !f.Is(syscall.S_IFDIR)
	}
	return f.entry.GetLinked()
}

// Device returns the number of a device file, as st_rdev.
func (f *File) Device() uint64 {
	if f.entry == nil {
		return uint64(f.imageStat().Rdev)
	}
	return f.entry.GetDevice()
}

// Accessed returns the time of the last access, in nanoseconds since 1970. An image records only one time.
func (f *File) Accessed() int64 {
	if f.entry == nil {
		return f.Modified.UnixNano()
	}
	return f.entry.GetAccessed()
}

// Attributes returns the extended attributes, sorted by name. The caller must not modify them.
func (f *File) Attributes() []*snapshotpb.Attribute {
	if f.entry != nil {
		return f.entry.GetAttributes()
	}
	values := f.imageStat().Xattrs
	var attributes []*snapshotpb.Attribute
	for _, name := range slices.Sorted(maps.Keys(values)) {
		attributes = append(attributes, &snapshotpb.Attribute{Name: []byte(name), Value: []byte(values[name])})
	}
	return attributes
}

// imageStat is empty for the root directory, and for an image that is not EROFS.
func (f *File) imageStat() *erofs.Stat {
	if f.stat == nil {
		return &erofs.Stat{}
	}
	return f.stat
}

// DifferInDetail reports whether two files of one type differ in what a Comparison ignores by default: their
// attributes, the other names that they have, or the time at which a file other than a directory was modified.
func DifferInDetail(before, after *File) bool {
	sameAttribute := func(a, b *snapshotpb.Attribute) bool { return proto.Equal(a, b) }
	if !slices.EqualFunc(before.Attributes(), after.Attributes(), sameAttribute) {
		return true
	}
	if before.Is(syscall.S_IFDIR) {
		return false
	}
	// A file of the image gets a new inode when it is first linked to, although nothing about it changes.
	relinked := !before.Inode().InImage && Relinked(before, after)
	return relinked || before.Device() != after.Device() || !before.Modified.Equal(after.Modified)
}

// Relinked reports whether a name has come to stand for another file, where either file has other names too.
func Relinked(before, after *File) bool {
	return (before.Linked() || after.Linked()) && before.Inode() != after.Inode()
}

// SameContent reports whether a file of c.From and a file of c.To have the same type, and the same data, target or
// device number. It is false if either file is nil.
func (c Comparison) SameContent(ctx context.Context, before, after *File) (bool, error) {
	if before == nil || !after.Is(before.Mode&syscall.S_IFMT) {
		return false, nil
	}
	if before.Size != after.Size || before.Target != after.Target {
		return false, nil
	}
	if !before.Is(syscall.S_IFREG) {
		return before.Device() == after.Device(), nil
	}
	return c.equalContent(ctx, before, after)
}

// LinkedFiles returns every name in the snapshot of a file with several hard links. It reads the whole tree.
func (v *View) LinkedFiles(ctx context.Context) ([]*File, error) {
	entries, err := v.stored.Entries(ctx)
	if err != nil {
		return nil, err
	}
	var files []*File
	for _, entry := range entries {
		if entry.GetLinked() && !entry.GetRemoved() {
			files = append(files, fileFromEntry(entry))
		}
	}
	return files, nil
}

// ContentReader reads a list of regular files in order. It fetches ahead, so that many small files cost few requests.
type ContentReader struct {
	view *View
	// pieces is nil if the view has only the image.
	pieces *pieceReader
}

// ReadContents starts to read files. The caller must close the result.
func (v *View) ReadContents(ctx context.Context, files []*File) *ContentReader {
	if v.stored == nil {
		return &ContentReader{view: v}
	}
	var ids []chunk.ID
	for _, file := range files {
		ids = appendChunkIDs(ids, file.entry.GetPieces())
	}
	return &ContentReader{view: v, pieces: v.stored.newPieceReader(ctx, ids)}
}

// Close stops the fetching.
func (r *ContentReader) Close() {
	if r.pieces != nil {
		r.pieces.close()
	}
}

// Read calls fn with each part of a file that is not a hole. The file must be the next in the reader's list.
func (r *ContentReader) Read(file *File, fn func(offset int64, data []byte) error) error {
	if file.entry == nil {
		return r.readFromImage(file, fn)
	}
	return r.pieces.each(file.entry.GetPieces(), func(offset, _ int64, content []byte) error {
		if content == nil {
			return nil
		}
		return fn(offset, content)
	})
}

func (r *ContentReader) readFromImage(file *File, fn func(offset int64, data []byte) error) error {
	content, err := r.view.image.Open(file.Path)
	if err != nil {
		return fmt.Errorf("open a file in the template's image: %w", err)
	}
	defer content.Close()

	buffer := make([]byte, min(file.Size, 256<<10))
	for offset := int64(0); offset < file.Size; {
		n, err := io.ReadFull(content, buffer)
		if err != nil && !errors.Is(err, io.ErrUnexpectedEOF) {
			return fmt.Errorf("read a file in the template's image: %w", err)
		}
		if err := fn(offset, buffer[:n]); err != nil {
			return err
		}
		offset += int64(n)
	}
	return nil
}
