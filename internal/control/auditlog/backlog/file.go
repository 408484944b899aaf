package backlog

import (
	"bytes"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/audit"
)

// The file starts with slots of a fixed size: one for the header, and one for each tally as JSON. The entries follow
// as JSON lines. A zero byte ends each of these parts. The file is only ever overwritten in place, which needs no
// free space. While the file is open, the header is followed by the ID of the host's current boot.
const (
	header       = "paddock audit backlog 1\n"
	slotSize     = 512
	entriesStart = (1 + tallySlots) * slotSize
	fileSize     = entriesStart + capacity + 1
)

// file is the backlog's copy on disk. A nil file does nothing. A write that fails is only logged, since the backlog
// still has the event in memory.
type file struct {
	handle      *os.File
	firstReport sync.Once
}

// contents is what a file held when it was opened.
type contents struct {
	entries []Entry
	tallies [tallySlots]*tally
}

func openFile(path string) (*file, contents, error) {
	opened, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		// The server must start on a full disk, so that its user can free some space.
		slog.Warn("cannot create the audit backlog's file, so the backlog is in memory only", "error", err)
		return nil, contents{}, nil
	}
	if err != nil {
		return nil, contents{}, err
	}
	stored, err := readContents(opened)
	if err != nil {
		return nil, contents{}, errors.Join(err, opened.Close())
	}
	f := &file{handle: opened}
	f.report(reserve(opened))
	return f, stored, nil
}

// reserve allocates the file's space. It writes zeros on a file system that has no fallocate.
func reserve(f *os.File) error {
	err := unix.Fallocate(int(f.Fd()), 0, 0, fileSize)
	if !errors.Is(err, unix.EOPNOTSUPP) {
		return os.NewSyscallError("fallocate", err)
	}
	end, err := f.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	_, err = f.Write(make([]byte, max(fileSize-end, 0)))
	return err
}

func beforeZero(data []byte) []byte {
	text, _, _ := bytes.Cut(data, []byte{0})
	return text
}

func readContents(f *os.File) (contents, error) {
	var stored contents
	slots := make([]byte, entriesStart+1)
	if _, err := f.ReadAt(slots, 0); err != nil && !errors.Is(err, io.EOF) {
		return stored, err
	}

	first := string(beforeZero(slots[:slotSize]))
	boot, known := strings.CutPrefix(first, header)
	if first != "" && !known {
		return stored, fmt.Errorf("it starts with %.40q; run the later release that wrote it, or move it away", first)
	}
	if boot != "" && boot != bootID() {
		gap := gapForAll("the host crashed, and the last events may not have been synced")
		stored.entries = append(stored.entries, gap)
	}

	for slot := range stored.tallies {
		var t tally
		if json.Unmarshal(beforeZero(slots[tallyOffset(slot):][:slotSize]), &t) == nil {
			stored.tallies[slot] = &t
		}
	}
	if slots[entriesStart] == 0 {
		return stored, nil
	}

	lines := make([]byte, capacity)
	if _, err := f.ReadAt(lines, entriesStart); err != nil && !errors.Is(err, io.EOF) {
		return stored, err
	}
	for line := range bytes.Lines(beforeZero(lines)) {
		var entry Entry
		if json.Unmarshal(line, &entry) != nil || entry.Event == nil {
			entry = gapForAll("an event that the server kept while the database was unavailable cannot be read")
		}
		stored.entries = append(stored.entries, entry)
	}
	return stored, nil
}

// bootID is empty if it cannot be read. A crash of the host then goes unnoticed.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// gapForAll stands for lost events whose teams are not known.
func gapForAll(reason string) Entry {
	details := audit.Details{"reason": reason}
	event := &audit.Event{Time: time.Now(), Type: audit.Gap, Actor: audit.ByServer, Details: details}
	return Entry{Event: event, DedupKey: "gap:" + rand.Text()}
}

func tallyOffset(slot int) int { return (1 + slot) * slotSize }

func (f *file) rewrite(entries []encodedEntry, tallies [tallySlots]*tally) {
	for slot, t := range tallies {
		if t != nil {
			f.writeTally(slot, t)
		}
	}
	var lines []byte
	for _, entry := range entries {
		lines = append(lines, entry.line...)
	}
	f.writeEntry(0, lines)
	f.write(0, []byte(header+bootID()+"\x00"))
	f.sync()
}

// writeEntry puts a zero byte after the line, in case an erasure was cut short and left older lines there.
func (f *file) writeEntry(offset int, line []byte) {
	f.write(entriesStart+offset, append(bytes.Clone(line), 0))
}

func (f *file) eraseEntries(size int) { f.write(entriesStart, make([]byte, size)) }

// writeTally empties the slot if t is nil.
func (f *file) writeTally(slot int, t *tally) {
	padded := make([]byte, slotSize)
	if t != nil {
		encoded, err := json.Marshal(t)
		f.report(err)
		copy(padded, encoded)
	}
	f.write(tallyOffset(slot), padded)
}

func (f *file) write(offset int, data []byte) {
	if f != nil {
		_, err := f.handle.WriteAt(data, int64(offset))
		f.report(err)
	}
}

func (f *file) sync() {
	if f != nil {
		f.report(f.handle.Sync())
	}
}

func (f *file) close() error {
	if f == nil {
		return nil
	}
	f.write(0, []byte(header+"\x00"))
	return errors.Join(f.handle.Sync(), f.handle.Close())
}

// report logs the first error only.
func (f *file) report(err error) {
	if f == nil || err == nil {
		return
	}
	f.firstReport.Do(func() {
		slog.Warn("cannot write the audit backlog's file, so its events may not survive a restart", "error", err)
	})
}
