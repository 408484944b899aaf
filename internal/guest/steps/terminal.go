package steps

import (
	"bufio"
	_ "embed"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Only the shell knows where one command line ends and the next begins: a builtin starts no process, and pasted lines
// follow each other at once. So bash is given hooks, which report to the guest agent through two FIFOs. With any other
// program in it, a terminal is one step like any other command.

//go:embed hook.bash
var hookScript []byte

// replyTimeout bounds the write of a reply, which blocks only if many earlier replies were never read.
const replyTimeout = time.Second

// Terminal makes a step of each command line that the shells in one terminal run. A nil Terminal records nothing.
type Terminal struct {
	recorder          *Recorder
	command           string
	dir               string
	requests, replies *os.File
	// stopped is closed when serve has returned.
	stopped chan struct{}

	// shells is keyed by PID. Only serve uses it.
	shells map[int]*shell
}

type shell struct {
	// line is the step of the command line that is running, or nil.
	line *Step
	// nextHistoryNumber is the number that the shell's history will give to the next line.
	nextHistoryNumber int
}

// OpenTerminal prepares a new directory for the terminal of a command that a user runs, and adds the hooks to the
// command's environment. whole is the command's own step, which ends at the first prompt.
func (r *Recorder) OpenTerminal(whole *Step, dir string, uid uint32, env map[string]string) (*Terminal, error) {
	t := &Terminal{
		recorder: r,
		command:  whole.label.GetId(),
		dir:      dir,
		stopped:  make(chan struct{}),
		shells:   map[int]*shell{},
	}
	if err := t.makeFiles(uid); err != nil {
		t.removeFiles()
		return nil, fmt.Errorf("prepare the terminal's hooks: %w", err)
	}

	// A hook is silent if it fails, as it does in a tmux that has outlived the terminal. The && keeps a status that is
	// only passed on from ending a shell with `set -e`.
	env["PS0"] = `$({ . ` + dir + `/hook start 0; } 2>/dev/null)` + env["PS0"]
	env["PROMPT_COMMAND"] = strings.TrimSpace(`{ . ` + dir + "/hook end $? && :; } 2>/dev/null\n" + env["PROMPT_COMMAND"])

	r.addTerminals(1)
	go t.serve(whole)
	return t, nil
}

func (r *Recorder) addTerminals(count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.terminals += count
	r.notifyLocked()
}

func (t *Terminal) makeFiles(uid uint32) (err error) {
	if err := os.MkdirAll(t.dir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(t.dir, "hook"), hookScript, 0o644); err != nil {
		return err
	}
	if t.requests, err = makeFIFO(filepath.Join(t.dir, "requests"), uid); err != nil {
		return err
	}
	t.replies, err = makeFIFO(filepath.Join(t.dir, "replies"), uid)
	return err
}

// makeFIFO opens the FIFO in both directions, so that neither side ever waits to open it or reads an end of file.
func makeFIFO(path string, uid uint32) (*os.File, error) {
	if err := unix.Mkfifo(path, 0o600); err != nil {
		return nil, os.NewSyscallError("mkfifo", err)
	}
	if err := os.Chown(path, int(uid), -1); err != nil {
		return nil, err
	}
	return os.OpenFile(path, os.O_RDWR, 0)
}

func (t *Terminal) removeFiles() {
	_ = os.RemoveAll(t.dir) // What is left is small, and in memory.
	_ = t.requests.Close()
	_ = t.replies.Close()
}

// Close ends the steps of the lines that are still running.
func (t *Terminal) Close() {
	if t == nil {
		return
	}
	t.removeFiles()
	<-t.stopped
	t.recorder.addTerminals(-1)
}

func (t *Terminal) serve(whole *Step) {
	defer close(t.stopped)
	requests := bufio.NewScanner(t.requests)
	for requests.Scan() {
		var req hookRequest
		// The name is missing if the shell does not know it.
		fields, _ := fmt.Sscan(requests.Text(), &req.event, &req.pid, &req.parent, &req.historyNumber, &req.name)
		if fields < 4 || req.pid <= 0 {
			continue
		}
		whole.End()
		t.handle(req)
		_ = t.replies.SetWriteDeadline(time.Now().Add(replyTimeout))
		_, _ = fmt.Fprintln(t.replies, req.event, req.pid) // The shell does not wait for ever.
	}
	for _, sh := range t.shells {
		sh.line.End()
	}
}

// hookRequest is one line that hook.bash has written.
type hookRequest struct {
	event       string
	pid, parent int
	// historyNumber is that of the history's last line at a start, and of its next line at an end.
	historyNumber int
	// name is the program in the history's last line.
	name string
}

func (t *Terminal) handle(req hookRequest) {
	// A line that has started another interactive shell ends there, or it would overlap each of that shell's lines.
	for pid, sh := range t.shells {
		exited := errors.Is(unix.Kill(pid, 0), unix.ESRCH)
		if exited || pid == req.pid || pid == req.parent {
			sh.line.End()
			sh.line = nil
		}
		if exited {
			delete(t.shells, pid)
		}
	}

	sh := t.shells[req.pid]
	if sh == nil {
		sh = &shell{}
		t.shells[req.pid] = sh
	}
	if req.event != "start" {
		sh.nextHistoryNumber = req.historyNumber
		return
	}

	if req.historyNumber < sh.nextHistoryNumber {
		req.name = "" // The history has left this line out, so the name is that of an earlier line.
	}
	sh.nextHistoryNumber = req.historyNumber + 1
	// A shell that exits saves its history, which is not what a user who then asks for an undo has in mind.
	if req.name != "exit" && req.name != "logout" {
		label := &guestpb.Step{Id: ids.New(ids.Command), Kind: string(sandbox.TerminalStep), Text: req.name}
		label.Within = t.command
		sh.line = t.recorder.Begin(label)
	}
}
