package cells

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

const startTimeout = 90 * time.Second

// request is what a kernel is sent. A variable with no value is to be unset.
type request struct {
	Code   string             `json:"code"`
	Env    map[string]*string `json:"env"`
	Reseed bool               `json:"reseed"`
	Warm   bool               `json:"warm"`
}

// message is what a kernel sends.
type message struct {
	Result json.RawMessage
	Main   bool
	// End follows the kernel's start, and each cell.
	End    bool
	Status *int32
	Error  *struct{ Name, Message, Traceback string }
}

func (m *message) status() *int32 {
	if m == nil {
		return nil
	}
	return m.Status
}

type kernel struct {
	// name is that of its tree.
	name           string
	language       language
	tree           *process.Tree
	requests, acks *os.File
	output         *output
	ends           chan *message
	cells          atomic.Int64
	outOfMemory    atomic.Pointer[string]

	// env and host are as it was last told.
	env  map[string]string
	host string

	// status is set before dead closes.
	dead   chan struct{}
	status unix.WaitStatus
}

func startKernel(starter Starter, req *guestpb.StartRequest, l language) (*kernel, error) {
	place, err := starter.Resolve(req)
	if err := cmp.Or(err, install()); err != nil {
		return nil, err
	}
	// The kernel's descriptors, and the agent's ends of them.
	const stdout, stderr, requests, messages, acks = 1, 2, 3, 4, 5
	var theirs, ours [6]*os.File
	defer closeAll(theirs[:])
	// They belong to the user, or `echo >/dev/stderr` would be refused.
	err = place.User.Do(func() (err error) {
		theirs[0], err = os.Open(os.DevNull)
		for fd := 1; fd < len(theirs) && err == nil; fd++ {
			ours[fd], theirs[fd], err = os.Pipe()
			if fd == requests || fd == acks {
				ours[fd], theirs[fd] = theirs[fd], ours[fd]
			}
		}
		return err
	})
	k := &kernel{name: req.GetId(), language: l, requests: ours[requests], acks: ours[acks], ends: make(chan *message, 1), dead: make(chan struct{})}
	if err == nil {
		k.tree, err = starter.Spawn(req, theirs[:])
	}
	if err != nil {
		closeAll(ours[:])
		return nil, err
	}
	k.output = newOutput(ours[stdout], ours[stderr])
	var listening sync.WaitGroup
	listening.Go(func() { k.listen(ours[messages]) })
	go func() {
		k.status = <-k.tree.Ended
		if notice := k.tree.OutOfMemory(); notice != "" {
			k.outOfMemory.Store(&notice)
		}
		_ = k.tree.Signal(unix.SIGKILL)
		k.tree.AwaitEmpty()
		_ = ours[messages].SetReadDeadline(time.Now().Add(time.Second)) // a process outside the tree may have been given it
		listening.Wait()
		k.output.drain()
		closeAll(ours[:])
		_ = os.Remove(scriptOf(k.name))
		close(k.dead)
	}()
	return k, nil
}

func closeAll(files []*os.File) {
	for _, f := range files {
		_ = f.Close() // harmless on nil
	}
}

func (k *kernel) listen(messages *os.File) {
	lines := bufio.NewReaderSize(messages, 16<<10)
	for {
		line, whole, err := readLine(lines, guestapi.MaxCellResults)
		if err != nil {
			return
		}
		m := &message{}
		k.output.drain()
		if !whole {
			k.output.result(&guestpb.CellOutput{Result: line}) // which does not fit, and marks the cell
		} else if json.Unmarshal(line, m) != nil {
			continue
		} else if len(m.Result) > 0 {
			k.output.result(&guestpb.CellOutput{Result: m.Result, Main: m.Main})
		}
		if !m.End {
			_, _ = k.acks.Write([]byte{'\n'})
			continue
		}
		select {
		case k.ends <- m:
		default:
		}
	}
}

// readLine skips the rest of one that is past the limit.
func readLine(from *bufio.Reader, limit int) (line []byte, whole bool, err error) {
	for more := true; more && err == nil; {
		var part []byte
		part, more, err = from.ReadLine()
		if len(line) <= limit {
			line = append(line, part...)
		}
	}
	return line, len(line) <= limit, err
}

func (k *kernel) awaitReady(stop <-chan struct{}) error {
	_, _ = k.requests.WriteString(k.language.greeting)
	select {
	case <-k.ends:
		k.output.unclaimed()
		return nil
	case <-k.dead:
		said := strings.Split(strings.TrimSpace(k.output.unclaimed()), "\n")
		return errors.New(cmp.Or(said[len(said)-1], k.epitaph()))
	case <-stop:
		return errors.New("it was interrupted")
	case <-time.After(startTimeout):
		return fmt.Errorf("it was not ready within %v", startTimeout)
	}
}

// kill is harmless on nil.
func (k *kernel) kill() {
	if k != nil {
		_ = k.tree.Signal(unix.SIGKILL)
		<-k.dead
	}
}

func (k *kernel) epitaph() string {
	what := "the kernel"
	if k.language.shell {
		what = "the shell"
	}
	if k.status.Signaled() {
		return what + " was killed by " + unix.SignalName(k.status.Signal())
	}
	return fmt.Sprint(what, " ended with status ", k.status.ExitStatus())
}

// changes is what turns the kernel's variables into env.
func (k *kernel) changes(env map[string]string) map[string]*string {
	changed := map[string]*string{}
	for name := range k.env {
		if _, kept := env[name]; !kept {
			changed[name] = nil
		}
	}
	for name, value := range env {
		if was, set := k.env[name]; !set || was != value {
			changed[name] = &value
		}
	}
	return changed
}

// readAtStart are the variables that an interpreter, or a library that a template loads, would not read again.
var readAtStart = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(PYTHON|NODE_|LD_|LC_|MPL|OMP_|OPENBLAS_|MKL_|(LANG|PATH|HOME|TZ)$)`)
})

func (k *kernel) startedOtherwise(env map[string]string) bool {
	for name := range k.changes(env) {
		if readAtStart().MatchString(name) {
			return true
		}
	}
	return false
}

// execute returns the kernel's word that the cell has ended, or nil once it is dead. A new host name means that it has been cloned.
func (k *kernel) execute(c *cell, env map[string]string, host string) *message {
	env = maps.Clone(env) // a new kernel's is this very map
	maps.Copy(env, c.req.GetEnv())
	line, err := k.language.encode(k.name, request{Code: c.req.GetCode(), Env: k.changes(env), Reseed: host != k.host, Warm: c.req.GetWarm()})
	if err != nil {
		return &message{Error: &struct{ Name, Message, Traceback string }{Name: "KernelUnavailable", Message: err.Error()}}
	}
	k.env = env
	k.host = host
	select {
	case <-k.ends: // one that the user's code has made up
	default:
	}
	k.output.attach(c)
	defer k.output.attach(nil)
	const pipeHolds = 4096
	if len(line) <= pipeHolds {
		_, _ = k.requests.Write(line)
	} else {
		go k.requests.Write(line) //nolint:errcheck // its death tells
	}
	var again <-chan time.Time
	for stop, tries := (<-chan struct{})(c.stop), 0; ; tries++ {
		select {
		case end := <-k.ends:
			return end
		case <-k.dead:
			return nil
		case <-stop:
		case <-again:
		}
		if tries == len(patience) {
			c.note("it did not stop when it was interrupted")
			k.kill()
			return nil
		}
		stop = nil
		again = time.After(patience[tries])
		k.interrupt(tries == len(patience)-1)
	}
}

// interrupt has bash signal itself, from a trap. A SIGINT from outside can come just as it begins to wait
// for a child, which makes it spin for ever, or just as the child ends, when it is dropped.
func (k *kernel) interrupt(last bool) {
	if !k.language.shell || !process.Catches(k.tree.PID, unix.SIGPWR) {
		_ = unix.Kill(-k.tree.PID, unix.SIGINT)
		go k.requests.WriteString(k.language.interrupt) //nolint:errcheck // its death tells
		return
	}
	_ = unix.Kill(k.tree.PID, unix.SIGPWR)
	if last {
		_ = k.tree.SignalFollowers(unix.SIGKILL) // they would go with the shell next, and this may save it
	} else {
		_ = k.tree.SignalFollowers(unix.SIGINT)
	}
}
