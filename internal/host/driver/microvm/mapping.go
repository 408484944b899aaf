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

// QEMU maps a guest's RAM privately from a file that other guests map too.

// lendStdinAsMemory makes the calling thread's children take their standard input, which is read-only, for that file.
//
// QEMU insists on opening the file for writing, which would let one that has been broken into change other
// guests' memory. And it gives free pages back by punching holes in the file, which would change it for them all.
// So a seccomp filter answers both calls with 0 and does neither. That open is the only one with no flag but O_RDWR.
// A QEMU that opened the file another way would find none, and fail to start.
func lendStdinAsMemory() error {
	const number, arguments, largeFile = 0, 16, 0o100000 // offsets in seccomp_data, and a flag that musl adds
	var program []bpf.Instruction
	for _, rule := range []struct{ call, argument, value uint32 }{
		{unix.SYS_OPENAT, 2, unix.O_RDWR}, {sysOpen, 1, unix.O_RDWR | largeFile}, {unix.SYS_FALLOCATE, 0, 0},
	} {
		program = append(program,
			bpf.LoadAbsolute{Off: number, Size: 4},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.call, SkipFalse: 3},
			bpf.LoadAbsolute{Off: arguments + 8*rule.argument, Size: 4},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: rule.value, SkipFalse: 1},
			bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO})
	}
	raw, err := bpf.Assemble(append(program, bpf.RetConstant{Val: unix.SECCOMP_RET_ALLOW}))
	if err != nil {
		return err
	}
	filter := make([]unix.SockFilter, len(raw))
	for i, in := range raw {
		filter[i] = unix.SockFilter{Code: in.Op, Jt: in.Jt, Jf: in.Jf, K: in.K}
	}
	fprog := &unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if _, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, 0, uintptr(unsafe.Pointer(fprog))); errno != 0 { //nolint:gosec // x/sys has no wrapper
		return os.NewSyscallError("seccomp", errno)
	}
	return nil
}

// sysOpen is x86-64's, which other architectures lack.
const sysOpen = 2

// findMapping returns the address at which a process has mapped a file privately, from its start.
func findMapping(maps string, file *os.File) (int64, error) {
	var stat unix.Stat_t
	content, err := os.ReadFile(maps)
	if err := errors.Join(err, unix.Fstat(int(file.Fd()), &stat)); err != nil {
		return 0, err
	}
	for line := range strings.Lines(string(content)) {
		var start, end, offset int64
		var access, device string
		var inode uint64
		if _, err := fmt.Sscanf(line, "%x-%x %s %x %s %d", &start, &end, &access, &offset, &device, &inode); err == nil &&
			inode == stat.Ino && offset == 0 && access == "rw-p" {
			return start, nil
		}
	}
	return 0, errors.New("it has not mapped the guest's memory")
}

// copyWritten brings a copy of that file up to date with the pages that the process has written. The host's
// kernel knows which they are, so the rest is never touched and the guest pays for no tracking.
func copyWritten(to *os.File, proc string, address, size int64) error {
	const page, batch = 4096, 1 << 12
	pagemap, err := os.Open(proc + "pagemap")
	if err != nil {
		return err
	}
	defer pagemap.Close()
	memory, err := os.Open(proc + "mem")
	if err != nil {
		return err
	}
	defer memory.Close()
	entries := make([]byte, 8*batch)
	buffer := make([]byte, 256<<10)
	written := func(i int64) bool {
		const present, swapped, ofFile = 1 << 63, 1 << 62, 1 << 61 // as in proc_pid_pagemap(5)
		entry := binary.NativeEndian.Uint64(entries[8*i:])
		return entry&swapped != 0 || entry&(present|ofFile) == present
	}
	for first := int64(0); first < size/page; first += batch {
		count := min(batch, size/page-first)
		if _, err := pagemap.ReadAt(entries[:8*count], 8*(address/page+first)); err != nil {
			return err
		}
		for start, end := int64(0), int64(0); start < count; start = end + 1 {
			for end = start; end < count && written(end); {
				end++
			}
			offset := (first + start) * page
			length := (end - start) * page
			if length == 0 {
				continue
			}
			if n, err := io.CopyBuffer(io.NewOffsetWriter(to, offset), io.NewSectionReader(memory, address+offset, length), buffer); err != nil {
				return err
			} else if n != length {
				return errEnded
			}
		}
	}
	return nil
}
