package volume

import (
	"bufio"
	"crypto/cipher"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

const (
	// journalHeader is the first line of a journal. It ends in the format's version.
	journalHeader       = journalHeaderPrefix + "1\n"
	journalHeaderPrefix = "paddock volume "

	// recordPrefixSize is the size of the number before each record, which gives the record's size.
	recordPrefixSize = 4
	maxRecordSize    = 8 << 20

	// A journal is compacted when it exceeds twice its compacted length by compactionSlack.
	compactionSlack = 1 << 20
	// compactedBytesPerName estimates the compacted length of a journal that has just been loaded.
	compactedBytesPerName = 100
)

// journal is an append-only file of encrypted records. The first record that is truncated or fails to decrypt marks its
// end, so a crash in the middle of an append loses only that record.
type journal struct {
	file *os.File
	aead cipher.AEAD
	// length is the offset of the next record.
	length int64
	// compactedLength is roughly how long the journal was when it last had no obsolete records.
	compactedLength int64
	buffer          []byte
}

func newJournal(file *os.File, aead cipher.AEAD) *journal {
	return &journal{file: file, aead: aead, length: int64(len(journalHeader))}
}

// additionalData binds the next record to its offset, so that records cannot be reordered.
func (j *journal) additionalData() []byte {
	return binary.LittleEndian.AppendUint64(nil, uint64(j.length))
}

func (j *journal) append(record *volumepb.Record) error {
	plaintext, err := proto.Marshal(record)
	if err != nil {
		return fmt.Errorf("encode a journal record: %w", err)
	}
	nonce := make([]byte, j.aead.NonceSize())
	_, _ = rand.Read(nonce) // never fails

	size := len(nonce) + len(plaintext) + j.aead.Overhead()
	j.buffer = binary.LittleEndian.AppendUint32(j.buffer[:0], uint32(size))
	j.buffer = append(j.buffer, nonce...)
	j.buffer = j.aead.Seal(j.buffer, nonce, plaintext, j.additionalData())
	if _, err := j.file.WriteAt(j.buffer, j.length); err != nil {
		// A partial record must not stay, because a pin takes the file's size as the journal's length.
		return errors.Join(err, j.file.Truncate(j.length))
	}
	j.length += int64(len(j.buffer))
	return nil
}

// readRecord reads the next record from in, which must be at j.length. It returns io.EOF at the end of the journal.
func (j *journal) readRecord(in io.Reader) (*volumepb.Record, error) {
	var prefix [recordPrefixSize]byte
	if err := readOrEOF(in, prefix[:]); err != nil {
		return nil, err
	}
	size := binary.LittleEndian.Uint32(prefix[:])
	nonceSize := j.aead.NonceSize()
	if size > maxRecordSize || int(size) < nonceSize {
		return nil, io.EOF
	}

	encrypted := make([]byte, size)
	if err := readOrEOF(in, encrypted); err != nil {
		return nil, err
	}
	plaintext, err := j.aead.Open(nil, encrypted[:nonceSize], encrypted[nonceSize:], j.additionalData())
	if err != nil {
		return nil, io.EOF
	}
	j.length += recordPrefixSize + int64(size)

	record := &volumepb.Record{}
	if err := proto.Unmarshal(plaintext, record); err != nil {
		return nil, fmt.Errorf("decode a journal record: %w", err)
	}
	return record, nil
}

// readOrEOF fills a buffer from a journal, or returns io.EOF if the journal ends first.
func readOrEOF(in io.Reader, into []byte) error {
	_, err := io.ReadFull(in, into)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return io.EOF
	}
	if err != nil {
		return fmt.Errorf("read the volume's journal: %w", err)
	}
	return nil
}

// loadJournal builds the tree from up to limit bytes of a journal. It fails with fs.ErrNotExist if the working copy was
// never completed.
func (c *WorkingCopy) loadJournal(path string, limit int64) error {
	flags := os.O_RDWR
	if c.options.ReadOnly {
		flags = os.O_RDONLY
	}
	file, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return err
	}
	c.journal = newJournal(file, c.journalCipher)

	if err := c.replayJournal(bufio.NewReaderSize(io.LimitReader(file, limit), 64<<10)); err != nil {
		return err
	}
	c.journal.compactedLength = compactedBytesPerName * c.nameCount
	if c.nodes[RootInode] == nil {
		return fmt.Errorf("the volume's journal has no root directory: %w", fs.ErrNotExist)
	}
	if c.options.ReadOnly {
		return nil
	}
	return c.truncateTornRecord()
}

func (c *WorkingCopy) replayJournal(in *bufio.Reader) error {
	// A journal whose header is damaged has no readable records, so it needs no error here.
	header, _ := in.ReadString('\n')
	if header != journalHeader && strings.HasPrefix(header, journalHeaderPrefix) {
		return fmt.Errorf("the volume's working copy has the format %.30q, which a later release wrote", header)
	}

	for {
		record, err := c.journal.readRecord(in)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		c.apply(record)
	}
}

// truncateTornRecord removes whatever a crash left after the journal's last complete record.
func (c *WorkingCopy) truncateTornRecord() error {
	info, err := c.journal.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() == c.journal.length {
		return nil
	}
	// A pin's length may include the torn record, and the pin would then include a new record that takes its place.
	if err := RemovePins(c.options.Dir); err != nil {
		return err
	}
	return c.journal.file.Truncate(c.journal.length)
}

// writeJournal atomically gives dir a journal that has the current tree and none of its history.
func (c *WorkingCopy) writeJournal(dir string) (*journal, error) {
	path := journalPath(dir)
	file, err := os.OpenFile(path+".new", os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}

	j := newJournal(file, c.journalCipher)
	if err := j.writeTreeAndRename(&c.tree, path); err != nil {
		return nil, errors.Join(err, file.Close(), os.Remove(file.Name()))
	}
	j.compactedLength = j.length
	return j, nil
}

func (j *journal) writeTreeAndRename(t *tree, path string) error {
	if _, err := j.file.WriteString(journalHeader); err != nil {
		return err
	}
	for record := range t.records() {
		if err := j.append(record); err != nil {
			return err
		}
	}
	if err := j.file.Sync(); err != nil {
		return err
	}
	return os.Rename(j.file.Name(), path)
}

// compactIfLarge compacts the journal if most of it is obsolete. If that fails, the old journal stays in use, and the
// next attempt comes when it has doubled again.
func (c *WorkingCopy) compactIfLarge() {
	if c.journal.length <= 2*c.journal.compactedLength+compactionSlack {
		return
	}
	if err := c.replaceJournal(); err != nil {
		c.journal.compactedLength = c.journal.length
	}
}

// replaceJournal switches the working copy to a new journal of its current tree.
func (c *WorkingCopy) replaceJournal() error {
	j, err := c.writeJournal(c.options.Dir)
	if err != nil {
		return err
	}
	if c.journal != nil {
		_ = c.journal.file.Close()
	}
	c.journal = j
	c.dirChanges++
	return nil
}
