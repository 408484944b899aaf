package delta

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/wire/gen/snapshotpb"
	"github.com/paddock-run/paddock/internal/wire/layerstream"
)

// gVisor gives a delta as a sequence of records, which match the frames of a layer stream. A record starts with its
// kind. Its numbers are varints, and a text is a length and that many bytes.
const (
	// These four go on with a depth, a name and an inode number. An entry also has what readMetadata reads.
	recordEntry    = 'E'
	recordSame     = 'S'
	recordSameTree = 'T'
	recordWhiteout = 'W'
	// These three go on with a length, and data with the bytes.
	recordData = 'D'
	recordHole = 'H'
	recordKeep = 'K'
)

// maxBuffer is how much is read at a time. Most deltas are far smaller, and get a smaller buffer.
const maxBuffer = 256 << 10

// WriteTo writes the delta's frames, and leaves the stream open. It can be called again, but not concurrently.
func (d *Delta) WriteTo(out *layerstream.Writer) error {
	if d.Unchanged {
		return out.Entry(layerstream.SameTree, &snapshotpb.Entry{Inode: d.rootInode})
	}
	if _, err := d.records.Seek(0, io.SeekStart); err != nil {
		return err
	}

	t := &translator{in: bufio.NewReaderSize(d.records, int(min(d.Size, maxBuffer))), out: out}
	for {
		kind, err := t.in.ReadByte()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = t.translate(kind)
		}
		if err = errors.Join(t.readErr, err); err != nil {
			return fmt.Errorf("send the changes to the files: %w", err)
		}
	}
}

// translator turns records into frames.
type translator struct {
	in *bufio.Reader
	// readErr is the first error of number and text, which return zero values from then on.
	readErr error
	out     *layerstream.Writer

	// names is the current entry's path, starting with the root's empty name.
	names []string
	// offset is the position in the current file.
	offset int64
}

func (t *translator) number() uint64 {
	if t.readErr != nil {
		return 0
	}
	var number uint64
	number, t.readErr = binary.ReadUvarint(t.in)
	return number
}

func (t *translator) text() []byte {
	text := make([]byte, t.number())
	if t.readErr == nil {
		_, t.readErr = io.ReadFull(t.in, text)
	}
	return text
}

func (t *translator) translate(kind byte) error {
	switch kind {
	case recordData:
		return t.copyData(int64(t.number()))
	case recordHole:
		return t.out.Hole(t.skip())
	case recordKeep:
		return t.out.Keep(t.skip())
	case recordSame:
		return t.out.Entry(layerstream.Same, t.readName())
	case recordSameTree:
		return t.out.Entry(layerstream.SameTree, t.readName())
	case recordWhiteout:
		return t.out.Entry(layerstream.Entry, &snapshotpb.Entry{Path: t.readName().GetPath(), Removed: true})
	case recordEntry:
		entry := t.readName()
		t.readMetadata(entry)
		t.offset = 0
		return t.out.Entry(layerstream.Entry, entry)
	default:
		return fmt.Errorf("gVisor sent a record of the unknown kind %q", kind)
	}
}

// skip reads a length, and moves that far in the current file.
func (t *translator) skip() int64 {
	length := int64(t.number())
	t.offset += length
	return length
}

func (t *translator) copyData(length int64) error {
	for length > 0 {
		data, err := t.in.Peek(int(min(length, int64(t.in.Size()))))
		if err != nil {
			return fmt.Errorf("read a file's content: %w", err)
		}
		if err := t.out.Content(t.offset, data); err != nil {
			return err
		}
		_, _ = t.in.Discard(len(data)) // The bytes are in the buffer.
		t.offset += int64(len(data))
		length -= int64(len(data))
	}
	return nil
}

// readName returns an entry that has only its path and its inode.
func (t *translator) readName() *snapshotpb.Entry {
	depth := t.number()
	t.names = append(t.names[:depth], string(t.text()))
	return &snapshotpb.Entry{Path: []byte(strings.Join(t.names[1:], "/")), Inode: t.number()}
}

func (t *translator) readMetadata(entry *snapshotpb.Entry) {
	entry.Mode = uint32(t.number())
	entry.Uid = uint32(t.number())
	entry.Gid = uint32(t.number())
	entry.Linked = t.number() > 1 && entry.GetMode()&unix.S_IFMT != unix.S_IFDIR
	entry.Device = t.number()
	entry.Accessed = int64(t.number())
	entry.Modified = int64(t.number())
	changed := unix.NsecToTimespec(int64(t.number()))
	entry.Managed = rootfs.IsManaged("/"+string(entry.GetPath()), &unix.Stat_t{Ctim: changed})
	entry.Target = t.text()

	for range t.number() {
		name := string(t.text())
		rootfs.AddAttribute(entry, name, t.text())
	}
}
