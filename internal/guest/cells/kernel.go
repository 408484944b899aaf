package cells

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const kernelStartTimeout = 90 * time.Second

// kernel is an interpreter process that runs a context's cells.
type kernel struct {
	// name is the name of the kernel's process tree.
	name     string
	language language
	tree     *process.Tree
	requests *os.File
	acks     *os.File
	output   *outputCollector
	// endMessages receives each message that has End set.
	endMessages chan *message
	// cellCount is how many of the user's cells the kernel has run.
	cellCount atomic.Int64
	oomNotice atomic.Pointer[string]

	// env and hostname are the values as of the kernel's last cell. They are guarded by codeContext.kernelMu.
	env      map[string]string
	hostname string

	// dead is closed when the kernel has exited and been cleaned up. status is valid from then on.
	dead   chan struct{}
	status unix.WaitStatus
}

// kernelPipes has both ends of a kernel's descriptors, by descriptor number. The parent has no end of stdin.
type kernelPipes struct {
	parent, child [kernelFDCount]*os.File
}

// open fills in the descriptors. If it fails, the caller must still close them.
func (p *kernelPipes) open() error {
	devNull, err := os.Open(os.DevNull)
	if err != nil {
		return err
	}
	p.child[stdinFD] = devNull

	for fd := stdoutFD; fd < kernelFDCount; fd++ {
		reader, writer, err := os.Pipe()
		if err != nil {
			return err
		}
		if fd == requestsFD || fd == acksFD {
			p.parent[fd], p.child[fd] = writer, reader
		} else {
			p.parent[fd], p.child[fd] = reader, writer
		}
	}
	return nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // This is harmless if f is nil.
	}
}

// spawnKernel starts a kernel's process. It does not wait for the kernel to be ready.
func spawnKernel(spawner Spawner, req *guestpb.StartRequest, lang language) (*kernel, error) {
	environment, err := spawner.Resolve(req)
	if err != nil {
		return nil, err
	}
	if err := installKernels(); err != nil {
		return nil, err
	}

	var pipes kernelPipes
	defer closeAll(pipes.child[:])
	// The pipes must belong to the user, or a cell could not reopen them, as `echo >/dev/stderr` does.
	if err := environment.User.Do(pipes.open); err != nil {
		closeAll(pipes.parent[:])
		return nil, err
	}
	tree, err := spawner.Spawn(req, pipes.child[:])
	if err != nil {
		closeAll(pipes.parent[:])
		return nil, err
	}

	k := &kernel{
		name:        req.GetId(),
		language:    lang,
		tree:        tree,
		requests:    pipes.parent[requestsFD],
		acks:        pipes.parent[acksFD],
		output:      newOutputCollector(pipes.parent[stdoutFD], pipes.parent[stderrFD]),
		endMessages: make(chan *message, 1),
		dead:        make(chan struct{}),
	}
	go k.supervise(pipes.parent)
	return k, nil
}

// supervise reads the kernel's messages until it exits. It then kills whatever the kernel has left running, collects
// the last of the output, and closes the pipes.
func (k *kernel) supervise(pipes [kernelFDCount]*os.File) {
	messages := pipes[messagesFD]
	var reading sync.WaitGroup
	reading.Go(func() { k.readMessages(messages) })

	k.status = <-k.tree.Exited
	if notice := k.tree.OutOfMemoryNotice(); notice != "" {
		k.oomNotice.Store(&notice)
	}
	_ = k.tree.Signal(unix.SIGKILL)
	k.tree.AwaitEmpty()

	// The pipe may have been passed to a process outside the tree, in which case it would never reach its end.
	_ = messages.SetReadDeadline(time.Now().Add(time.Second))
	reading.Wait()
	k.output.drain()

	closeAll(pipes[:])
	_ = os.Remove(shellScriptPath(k.name))
	close(k.dead)
}

func (k *kernel) readMessages(messages *os.File) {
	in := bufio.NewReaderSize(messages, 16<<10)
	for {
		line, err := readLine(in, guestapi.MaxCellResults)
		if err != nil {
			return
		}
		// Whatever the cell printed before this message must be stored before it.
		k.output.drain()
		k.handleMessage(line)
	}
}

func (k *kernel) handleMessage(line []byte) {
	if len(line) > guestapi.MaxCellResults {
		// The line is incomplete. It exceeds the cell's budget too, so all that this does is mark the cell as truncated.
		k.output.addResult(&guestpb.CellOutput{Result: line})
		k.acknowledge()
		return
	}

	var m message
	if err := json.Unmarshal(line, &m); err != nil {
		return // The cell's own code has written to the descriptor.
	}
	if len(m.Result) > 0 {
		k.output.addResult(&guestpb.CellOutput{Result: m.Result, Main: m.Main})
	}
	if !m.End {
		k.acknowledge()
		return
	}
	select {
	case k.endMessages <- &m:
	default:
	}
}

// acknowledge lets a kernel that has sent a result continue.
func (k *kernel) acknowledge() { _, _ = k.acks.Write([]byte{'\n'}) }

// readLine reads a whole line, but stops keeping its bytes once it has more than limit.
func readLine(in *bufio.Reader, limit int) ([]byte, error) {
	var line []byte
	for {
		part, more, err := in.ReadLine()
		if err != nil {
			return nil, fmt.Errorf("read the kernel's message: %w", err)
		}
		if len(line) <= limit {
			line = append(line, part...)
		}
		if !more {
			return line, nil
		}
	}
}

// awaitReady waits until the kernel can run cells. If the kernel exits instead, the error is the last line of its
// stderr.
func (k *kernel) awaitReady(abort <-chan struct{}) error {
	_, _ = k.requests.WriteString(k.language.startupInput)
	select {
	case <-k.endMessages:
		k.output.takePendingStderr() // What the kernel printed while starting is not part of any cell.
		return nil
	case <-k.dead:
		stderr := strings.TrimSpace(k.output.takePendingStderr())
		if stderr == "" {
			return errors.New(k.describeExit())
		}
		return errors.New(stderr[strings.LastIndexByte(stderr, '\n')+1:])
	case <-abort:
		return errors.New("it was interrupted")
	case <-time.After(kernelStartTimeout):
		return fmt.Errorf("it was not ready within %v", kernelStartTimeout)
	}
}

// kill kills the kernel and its children, and waits until they are gone. It does nothing if k is nil.
func (k *kernel) kill() {
	if k == nil {
		return
	}
	_ = k.tree.Signal(unix.SIGKILL)
	<-k.dead
}

// describeExit tells the user how a dead kernel exited.
func (k *kernel) describeExit() string {
	subject := "the kernel"
	if k.language.isShell {
		subject = "the shell"
	}
	if k.status.Signaled() {
		return subject + " was killed by " + unix.SignalName(k.status.Signal())
	}
	return fmt.Sprint(subject, " ended with status ", k.status.ExitStatus())
}
