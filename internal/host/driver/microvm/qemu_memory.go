package microvm

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unsafe"

	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// QEMU maps a guest's RAM privately from a file that other guests map too. This file keeps QEMU from changing that
// shared file, and extracts the pages that a guest has written.

const (
	pageSize = 4096
	// sysOpen is the number of open(2) on x86-64. Package unix lacks the constant on other architectures.
	sysOpen = 2
	// oLargeFile is the flag O_LARGEFILE, which musl adds to every open.
	oLargeFile = 0o100000
)

// useStdinAsMemoryFile installs a seccomp filter on the calling thread. Under the filter, a QEMU that is started from
// the thread uses its standard input, which is read-only, as its memory file.
//
// QEMU insists on opening the memory file for writing, which would let a compromised QEMU change the memory of other
// guests. QEMU also returns free pages to the host by punching holes in the file, which would change it for every
// guest. The filter therefore skips both calls and returns 0: for the open that is the descriptor of standard input,
// and for fallocate it is success.
//
// The open of the memory file is QEMU's only open whose flags are exactly O_RDWR. A QEMU that used other flags would
// find no such file in its jail, and would fail to start.
func useStdinAsMemoryFile() error {
	var program []bpf.Instruction
	program = append(program, returnZeroIf(unix.SYS_OPENAT, 2, unix.O_RDWR)...)
	program = append(program, returnZeroIf(sysOpen, 1, unix.O_RDWR|oLargeFile)...)
	program = append(program, returnZeroIf(unix.SYS_FALLOCATE, 0, 0)...)
	program = append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW})
	return installSeccompFilter(program)
}

// returnZeroIf returns the instructions that skip a system call and return 0, if the argument with the given index
// equals value.
func returnZeroIf(call, argIndex, value uint32) []bpf.Instruction {
	// These are offsets in struct seccomp_data.
	const (
		numberOffset = 0
		argsOffset   = 16
	)
	return []bpf.Instruction{
		bpf.LoadAbsolute{Off: numberOffset, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: call, SkipFalse: 3},
		bpf.LoadAbsolute{Off: argsOffset + 8*argIndex, Size: 4},
		bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: 1},
		// With an errno of zero, the call appears to succeed.
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO},
	}
}

func installSeccompFilter(program []bpf.Instruction) error {
	raw, err := bpf.Assemble(program)
	if err != nil {
		return fmt.Errorf("assemble the seccomp filter: %w", err)
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, instruction := range raw {
		filter[i] = unix.SockFilter{Code: instruction.Op, Jt: instruction.Jt, Jf: instruction.Jf, K: instruction.K}
	}

	fprog := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	//nolint:gosec // package unix has no wrapper for this call
	_, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(fprog)))
	if errno != 0 {
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

// findMapping returns the address at which a process has mapped the start of file privately. mapsPath is the
// process's /proc/PID/maps.
func findMapping(mapsPath string, file *os.File) (int64, error) {
	maps, err := os.ReadFile(mapsPath)
	if err != nil {
		return 0, err
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return 0, fmt.Errorf("stat %s: %w", file.Name(), err)
	}

	for line := range strings.Lines(string(maps)) {
		var start, end, offset int64
		var access, device string
		var inode uint64
		_, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &access, &offset, &device, &inode)
		if err == nil && inode == stat.Ino && offset == 0 && access == "rw-p" {
			return start, nil
		}
	}
	return 0, errors.New("the monitor has not mapped the guest's memory")
}

// copyWrittenPages copies into to the pages that a process has written in its private mapping of a file. If to starts
// as a copy of that file, it ends as the content of the mapping. procDir is the process's "/proc/PID/".
//
// The host's page tables say which pages were written, so no other page is touched and the guest pays nothing for
// dirty page tracking.
func copyWrittenPages(to *os.File, procDir string, address, size int64) error {
	pagemap, err := os.Open(procDir + "pagemap")
	if err != nil {
		return err
	}
	defer pagemap.Close()
	memory, err := os.Open(procDir + "mem")
	if err != nil {
		return err
	}
	defer memory.Close()

	const pagesPerBatch = 4096
	entries := make(pagemapEntries, pagemapEntrySize*pagesPerBatch)
	buffer := make([]byte, 256<<10)
	totalPages := size / pageSize
	for firstPage := int64(0); firstPage < totalPages; firstPage += pagesPerBatch {
		batch := entries[:pagemapEntrySize*min(pagesPerBatch, totalPages-firstPage)]
		if _, err := pagemap.ReadAt(batch, pagemapEntrySize*(address/pageSize+firstPage)); err != nil {
			return fmt.Errorf("read the monitor's page map: %w", err)
		}

		for start, end := batch.nextWrittenRun(0); start < end; start, end = batch.nextWrittenRun(end) {
			offset := (firstPage + start) * pageSize
			length := (end - start) * pageSize
			source := io.NewSectionReader(memory, address+offset, length)
			copied, err := io.CopyBuffer(io.NewOffsetWriter(to, offset), source, buffer)
			if err != nil {
				return fmt.Errorf("copy the guest's memory: %w", err)
			}
			if copied != length {
				return errMonitorExited
			}
		}
	}
	return nil
}

// pagemapEntries holds one entry for each page, in the format of proc_pid_pagemap(5).
type pagemapEntries []byte

const pagemapEntrySize = 8

// written reports whether a page of a private file mapping has been written, and so is no longer the file's page.
func (e pagemapEntries) written(page int64) bool {
	const (
		present    = 1 << 63
		swapped    = 1 << 62
		fileBacked = 1 << 61
	)
	entry := binary.NativeEndian.Uint64(e[pagemapEntrySize*page:])
	return entry&swapped != 0 || entry&(present|fileBacked) == present
}

// nextWrittenRun returns the first run of written pages at or after the page from. If there is none, start equals end.
func (e pagemapEntries) nextWrittenRun(from int64) (start, end int64) {
	count := int64(len(e) / pagemapEntrySize)
	start = from
	for start < count && !e.written(start) {
		start++
	}
	end = start
	for end < count && e.written(end) {
		end++
	}
	return start, end
}
