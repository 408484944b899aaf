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
	"path/filepath"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/paddock-run/paddock/internal/wire/gen/volumepb"
)

const (
	// heading begins a journal, and gives the version of the format.
	heading   = "paddock volume 1\n"
	maxRecord = 8 << 20
)

// journal is a file of sealed records. One that is cut short or does not open is its end.
type journal struct {
	*os.File

	sealer cipher.AEAD
	// length is where the next record goes, and compact about how long a rewrite would be.
	length, compact int64
	buffer          []byte
}

func position(offset int64) []byte { return binary.LittleEndian.AppendUint64(nil, uint64(offset)) }

func (j *journal) add(r *volumepb.Record) error {
	plain, err := proto.Marshal(r)
	if err != nil {
		return err
	}
	nonce := make([]byte, j.sealer.NonceSize())
	rand.Read(nonce)
	j.buffer = binary.LittleEndian.AppendUint32(j.buffer[:0], uint32(len(nonce)+len(plain)+j.sealer.Overhead()))
	j.buffer = j.sealer.Seal(append(j.buffer, nonce...), nonce, plain, position(j.length))
	if _, err := j.WriteAt(j.buffer, j.length); err != nil {
		return errors.Join(err, j.Truncate(j.length)) // a pin takes the file's size for the journal's length
	}
	j.length += int64(len(j.buffer))
	return nil
}

// next returns io.EOF at the end.
func (j *journal) next(in io.Reader) (*volumepb.Record, error) {
	var length uint32
	err := binary.Read(in, binary.LittleEndian, &length)
	if err == nil && (length > maxRecord || int(length) < j.sealer.NonceSize()) {
		return nil, io.EOF
	}
	sealed := make([]byte, length)
	if err == nil {
		_, err = io.ReadFull(in, sealed)
	}
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, io.EOF
	} else if err != nil {
		return nil, err
	}
	plain, err := j.sealer.Open(nil, sealed[:j.sealer.NonceSize()], sealed[j.sealer.NonceSize():], position(j.length))
	if err != nil {
		return nil, io.EOF
	}
	j.length += 4 + int64(length)
	r := &volumepb.Record{}
	return r, proto.Unmarshal(plain, r)
}

// load reads up to limit bytes of a journal. It fails with fs.ErrNotExist if the copy was never whole.
func (c *WorkingCopy) load(path string, limit int64) error {
	flags := os.O_RDWR
	if c.options.ReadOnly {
		flags = os.O_RDONLY
	}
	f, err := os.OpenFile(path, flags, 0)
	if err != nil {
		return err
	}
	c.journal = &journal{File: f, sealer: c.sealer, length: int64(len(heading))}
	in := bufio.NewReaderSize(io.LimitReader(f, limit), 64<<10)
	if line, _ := in.ReadString('\n'); line != heading && strings.HasPrefix(line, "paddock volume ") {
		return fmt.Errorf("the working copy is a %.30q, which a later release wrote", line)
	}
	for {
		r, err := c.journal.next(in)
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		c.apply(r)
	}
	c.journal.compact = 100 * c.names
	if c.nodes[RootInode] == nil {
		return fmt.Errorf("the journal has no root: %w", fs.ErrNotExist)
	} else if c.options.ReadOnly {
		return nil
	}
	if info, err := f.Stat(); err != nil || info.Size() == c.journal.length {
		return err
	}
	// A pin counts the torn record that is cut off here, and would take a new record in its place for part of the past.
	if err := RemovePins(c.options.Dir); err != nil {
		return err
	}
	return f.Truncate(c.journal.length)
}

// writeJournal gives a folder a journal of the tree alone, whole or not at all.
func (c *WorkingCopy) writeJournal(dir string) (*journal, error) {
	f, err := os.OpenFile(filepath.Join(dir, journalFile+".new"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return nil, err
	}
	j := &journal{File: f, sealer: c.sealer, length: int64(len(heading))}
	if _, err = f.WriteString(heading); err == nil {
		err = c.records(j.add)
	}
	if err == nil {
		err = f.Sync()
	}
	if err == nil {
		err = os.Rename(f.Name(), filepath.Join(dir, journalFile))
	}
	if err != nil {
		return nil, errors.Join(err, f.Close(), os.Remove(f.Name()))
	}
	j.compact = j.length
	return j, nil
}

func (c *WorkingCopy) compact() error {
	j, err := c.writeJournal(c.options.Dir)
	if err != nil {
		return err
	}
	if c.journal != nil {
		_ = c.journal.Close()
	}
	c.journal = j
	c.made = c.made + 1
	return nil
}
