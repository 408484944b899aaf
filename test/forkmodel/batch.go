package forkmodel

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// The descriptors that the model chooses. The helper's own are far below them.
const (
	// scratchFD is open only within one operation.
	scratchFD   = 100
	listingFD   = 101
	firstSlotFD = 102

	fileSlots    = 4
	mappingSlots = 6
	maxProcesses = 4
)

// Batch is the requests for one run of the helper. Adding an operation to a batch applies it to the model, and Verify
// must follow before the model is used for anything else.
type Batch struct {
	model  *Model
	random *rand.Rand
	// process gets the next requests.
	process *process
	starts  bool
	lines   []string
	// checks has a function for each of the lines, which judges its reply.
	checks []func(reply string) error
}

// Begin returns an empty batch.
func (m *Model) Begin(random *rand.Rand) *Batch {
	b := &Batch{model: m, random: random, starts: len(m.processes) == 0}
	if b.starts {
		m.processes = []*process{{}}
	}
	b.process = m.processes[0]
	return b
}

// Args returns the helper's arguments, given an empty directory outside the sandbox's disk for its FIFOs.
func (b *Batch) Args(pipes string) []string {
	if b.starts {
		return []string{pipes, "start"}
	}
	return []string{pipes}
}

// Input returns the helper's input.
func (b *Batch) Input() string { return strings.Join(b.lines, "\n") + "\n" }

// Verify checks the helper's output, and describes the first reply that is wrong.
func (b *Batch) Verify(output string) error {
	replies := strings.Split(output, "\n")
	for i, check := range b.checks {
		if i >= len(replies)-1 {
			return fmt.Errorf("request %d, %q, has no reply", i+1, b.lines[i])
		}
		if err := check(replies[i]); err != nil {
			return fmt.Errorf("request %d, %q: %w", i+1, b.lines[i], err)
		}
	}
	return nil
}

// ask adds a request. The note says what the request means, for a person who reads a failure.
func (b *Batch) ask(note string, check func(reply string) error, verb string, args ...any) {
	words := []string{fmt.Sprint(b.process.id), verb}
	for _, arg := range args {
		if text, isText := arg.(string); isText {
			arg = "'" + text
		}
		words = append(words, fmt.Sprint(arg))
	}
	if note != "" {
		// The helper reads the words of the note as further arguments of zero.
		words = append(words, "#", note)
	}
	b.lines = append(b.lines, strings.Join(words, " "))
	b.checks = append(b.checks, check)
	b.model.requests++
}

// want returns a check for an exact reply: text, a number or an error.
func want(expected any) func(string) error {
	if errno, failed := expected.(unix.Errno); failed {
		expected = -int(errno)
	}
	text := fmt.Sprint(expected)
	return func(reply string) error { return same("the reply", reply, text) }
}

func same(what, got, expected string) error {
	if got != expected {
		return fmt.Errorf("%s is\n%q, and should be\n%q", what, got, expected)
	}
	return nil
}

// callNames has the system calls that the model makes.
var callNames = map[int]string{
	unix.SYS_CLOSE: "close", unix.SYS_FALLOCATE: "fallocate", unix.SYS_FCHMODAT: "fchmodat",
	unix.SYS_FTRUNCATE: "ftruncate", unix.SYS_LINKAT: "linkat", unix.SYS_MADVISE: "madvise",
	unix.SYS_MKDIRAT: "mkdirat", unix.SYS_MMAP: "mmap", unix.SYS_MPROTECT: "mprotect", unix.SYS_MREMAP: "mremap",
	unix.SYS_MSYNC: "msync", unix.SYS_MUNMAP: "munmap", unix.SYS_PREAD64: "pread", unix.SYS_PWRITE64: "pwrite",
	unix.SYS_REMOVEXATTR: "removexattr", unix.SYS_RENAMEAT2: "renameat2", unix.SYS_SETXATTR: "setxattr",
	unix.SYS_SYMLINKAT: "symlinkat", unix.SYS_UNLINKAT: "unlinkat",
}

// call adds a system call with its expected result.
func (b *Batch) call(result any, number int, args ...any) {
	b.ask(callNames[number], want(result), "call", append([]any{number}, args...)...)
}

func (b *Batch) open(fd int, path string, flags int) { b.ask("", want(0), "open", fd, path, flags) }

func (b *Batch) close(fd int) { b.call(0, unix.SYS_CLOSE, fd) }

// operation is one kind of change. It does nothing if the model has nothing that it applies to.
type operation struct {
	weight int
	add    func(*Batch)
}

// Change adds count random operations, spread over the processes.
func (b *Batch) Change(count int) {
	var choices []func(*Batch)
	for _, op := range slices.Concat(treeOperations, fileOperations, memoryOperations) {
		choices = append(choices, slices.Repeat([]func(*Batch){op.add}, op.weight)...)
	}
	for range count {
		b.process = pick(b, b.model.processes)
		pick(b, choices)(b)
	}
	b.process = b.model.processes[0]
}

// Churn replaces several megabytes of file content and of private memory, and leaves everything small as it is.
func (b *Batch) Churn() {
	for slot, name := range []string{"large1", "large2"} {
		at := b.model.top().child(name)
		if at.node != nil {
			b.removeAll(at)
		}
		b.createAt(at, maxSize)

		m := &mapping{protection: readWrite, end: maxSize / pageSize}
		b.mmap(slot, m, unix.MAP_ANONYMOUS, -1)
		b.storeAt(slot, m, 0, maxSize)
	}
}

// Mark records a number in MarkFile, by which a test can tell after which batch a snapshot was taken.
func (b *Batch) Mark(number int) {
	b.open(scratchFD, MarkFile, unix.O_WRONLY|unix.O_CREAT)
	b.call(0, unix.SYS_FTRUNCATE, scratchFD, number)
	b.close(scratchFD)
}

// LetGo ends all processes but the first, which closes and unmaps everything.
func (b *Batch) LetGo() {
	for len(b.model.processes) > 1 {
		b.process = b.model.processes[1]
		b.exit()
	}
	b.process = b.model.processes[0]
	b.release()
}

// Clear lets go of all files, and removes them.
func (b *Batch) Clear() {
	b.LetGo()
	for _, name := range b.model.root.names() {
		b.removeAll(b.model.top().child(name))
	}
}

// Stop ends the helper's processes.
func (b *Batch) Stop() {
	for _, b.process = range slices.Backward(b.model.processes) {
		b.ask("", want(""), "exit")
	}
	b.model.processes = nil
}

func (b *Batch) oneIn(n int) bool { return b.random.IntN(n) == 0 }

// pick returns a random choice, or the zero value if there is none.
func pick[T any](b *Batch, choices []T) (choice T) {
	if len(choices) > 0 {
		choice = choices[b.random.IntN(len(choices))]
	}
	return choice
}

// maxSize bounds files and mappings. It is over 2 MiB, the size of a huge page, which kernels treat specially.
const maxSize = 3 << 20

// someSize returns a positive size, which is often small and often a whole number of pages.
func (b *Batch) someSize() int {
	limits := []int{20, 300, pageSize, pageSize, 3 * pageSize, 10 * pageSize, 10 * pageSize, 100 * pageSize}
	limit := pick(b, limits)
	if b.oneIn(25) {
		limit = maxSize
	}
	size := 1 + b.random.IntN(limit)
	if b.oneIn(4) {
		return pagesFor(size) * pageSize
	}
	return size
}

// someRange returns a random range, which is not empty, between start and end.
func (b *Batch) someRange(start, end int) (offset, size int) {
	if b.oneIn(10) {
		return start, end - start
	}
	offset = start + b.random.IntN(end-start)
	if b.oneIn(3) {
		offset = max(start, offset/pageSize*pageSize)
	}
	return offset, min(b.someSize(), end-offset)
}
