package controltest

import (
	"cmp"
	"context"
	"io/fs"
	"maps"
	"net/http"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/guest/steps"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/gen/runnerpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

// Guest is the inside of a fake sandbox: files in memory, commands and cells that are Go functions, and ports that are
// HTTP handlers.
//
// It imitates the real guest agent only as far as the control plane can tell. It has no hard links, terminals or
// limits, never drops output, and ignores the permissions of groups. Freezing it does not stop its programs.
type Guest struct {
	runner       *Runner
	agent        *MemoryServer
	files        *fileSystem
	frozen       atomic.Bool
	steps        *steps.Recorder
	recordsSteps atomic.Bool

	mu       sync.Mutex
	template *runnerpb.Template
	// env is the sandbox's own variables, which override the template's.
	env map[string]string
	// notice is for the next command.
	notice   string
	memory   string
	commands []*command
	cells    []*command
	contexts []*codeContext
	ports    map[uint16]*MemoryServer
}

func newGuest(r *Runner) *Guest {
	g := &Guest{runner: r, files: newFileSystem(), ports: map[uint16]*MemoryServer{}}
	g.steps = steps.New(stepLayer{g.files}, g.recordsSteps.Load)
	options := connect.WithHandlerOptions(connect.WithInterceptors(g.injectFaults()), rpc.HandlerOptions())
	mux := http.NewServeMux()
	mux.Handle(guestpb.NewAgentServiceHandler(agentService{guest: g}, rpc.HandlerOptions()))
	mux.Handle(guestpb.NewCommandServiceHandler(commandService{g}, options))
	mux.Handle(guestpb.NewFileServiceHandler(fileService{g}, options))
	mux.Handle(guestpb.NewCodeServiceHandler(codeService{g}, options))
	mux.Handle(guestpb.NewStepServiceHandler(g.steps, options))
	g.steps.AddRoutes(mux)
	mux.Handle("GET "+guestapi.FilePath, g.transfer(g.downloadFile))
	mux.Handle("PUT "+guestapi.FilePath, g.transfer(g.uploadFile))
	mux.Handle("GET "+guestapi.ArchivePath, g.transfer(g.downloadArchive))
	mux.Handle("PUT "+guestapi.ArchivePath, g.transfer(g.uploadArchive))
	mux.HandleFunc("PUT "+guestapi.LayerPath, g.receiveLayer)
	mux.HandleFunc("POST "+guestapi.UndoPath, g.undo)
	mux.HandleFunc(guestapi.PortPath, g.connectPort)
	g.agent = NewMemoryServer(r.host.lifetime, mux)
	return g
}

// injectFaults makes each call a GuestCall step.
func (g *Guest) injectFaults() connect.UnaryInterceptorFunc {
	return func(next connect.UnaryFunc) connect.UnaryFunc {
		return func(ctx context.Context, req connect.AnyRequest) (res connect.AnyResponse, err error) {
			fault := g.runner.host.faults.run(GuestCall, ErrInjected, ErrInjected, func() error {
				res, err = next(ctx, req)
				return nil
			})
			if fault != nil {
				panic(http.ErrAbortHandler)
			}
			return res, err
		}
	}
}

// ReadFile returns the content of the file at an absolute path.
func (g *Guest) ReadFile(name string) (string, error) {
	data, err := g.files.read(root, name)
	return string(data), err
}

// WriteFile writes the file at an absolute path, and creates its parents. What it creates belongs to the template's
// user, wherever it is.
func (g *Guest) WriteFile(name, content string) error {
	u, err := g.lookUpUser("")
	if err != nil {
		return err
	}
	u.privileged = true
	return g.files.write(u, name, []byte(content), nil, nil)
}

// Symlink creates a symbolic link at an absolute path.
func (g *Guest) Symlink(target, name string) error { return g.files.symlink(root, target, name) }

// SetMemory stores a text that stands for the memory of the guest's processes. Checkpoints keep it, and snapshots of
// files alone do not.
func (g *Guest) SetMemory(text string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.memory = text
}

// Memory returns the text of SetMemory.
func (g *Guest) Memory() string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.memory
}

// Frozen reports whether a capture or a restore has left the guest frozen.
func (g *Guest) Frozen() bool { return g.frozen.Load() }

// Env returns the variables that a new command gets from the template and the sandbox.
func (g *Guest) Env() map[string]string {
	g.mu.Lock()
	defer g.mu.Unlock()
	env := map[string]string{}
	maps.Copy(env, g.template.GetEnv())
	maps.Copy(env, g.env)
	return env
}

// Serve makes a handler listen on a port of the guest. Like a real server, it survives a pause and is copied by a fork.
func (g *Guest) Serve(port uint16, handler http.Handler) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.ports[port] = NewMemoryServer(g.runner.host.lifetime, handler)
}

func (g *Guest) connectPort(w http.ResponseWriter, req *http.Request) {
	port, _ := strconv.ParseUint(req.URL.Query().Get("port"), 10, 16) // nothing listens on port 0
	g.mu.Lock()
	server := g.ports[uint16(port)]
	g.mu.Unlock()
	if server == nil {
		rpc.WriteError(w, errdefs.New(errdefs.PortClosed, "nothing in the sandbox listens on port %d", port))
		return
	}
	server.takeOver(w, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: tcp\r\n\r\n")
}

func (g *Guest) boot(template *runnerpb.Template) error {
	g.mu.Lock()
	g.template = template
	g.mu.Unlock()
	if template.GetImage() == "" {
		return nil
	}
	return g.runner.host.ReadImage(template.GetImage(), func(image fs.FS) error { return g.files.loadImage(image) })
}

func (g *Guest) claim(req *runnerpb.ClaimRequest) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.env = req.GetEnv()
	g.notice = req.GetNotice()
	g.recordsSteps.Store(req.GetRecordSteps())
	g.frozen.Store(false)
}

func (g *Guest) setEnv(env map[string]string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.env = env
}

// shutDown kills the guest's commands. A frozen guest is being paused, so its commands wait for a restore instead.
func (g *Guest) shutDown() {
	g.agent.Close()
	g.files.unmountAll()
	for _, c := range g.commandsAndCells() {
		if g.Frozen() {
			c.suspended.Store(true)
		} else {
			c.kill()
		}
	}
}

func (g *Guest) commandsAndCells() []*command {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Concat(g.commands, g.cells)
}

// countBusy counts the commands and cells that keep the sandbox from idling.
func (g *Guest) countBusy() int32 {
	var busy int32
	for _, c := range g.commandsAndCells() {
		if info := c.describe(); info.GetExit() == nil && !info.GetResident() {
			busy++
		}
	}
	return busy
}

// user is who runs a command or makes a file call.
type user struct {
	name, home string
	uid        uint32
	// privileged passes every check of permissions, as root does.
	privileged bool
}

var root = user{name: "root", home: "/root", privileged: true}

// users returns the users in /etc/passwd, and root.
func (g *Guest) users() []user {
	users := []user{root}
	passwd, _ := g.ReadFile("/etc/passwd") // an image need not have one
	for line := range strings.Lines(passwd) {
		if fields := strings.Split(line, ":"); len(fields) >= 6 {
			uid, _ := strconv.ParseUint(fields[2], 10, 32)
			users = append(users, user{name: fields[0], home: fields[5], uid: uint32(uid)})
		}
	}
	return users
}

// lookUpUser finds a user by name or number. The empty name means the template's user.
func (g *Guest) lookUpUser(spec string) (user, error) {
	g.mu.Lock()
	name, _, _ := strings.Cut(cmp.Or(spec, g.template.GetUser(), "root"), ":")
	g.mu.Unlock()
	for _, u := range g.users() {
		if u.name == name || strconv.Itoa(int(u.uid)) == name {
			return u, nil
		}
	}
	if uid, err := strconv.ParseUint(name, 10, 32); err == nil {
		return user{name: name, home: "/", uid: uint32(uid)}, nil
	}
	return user{}, errdefs.New(errdefs.Invalid, "the sandbox has no user %q", name)
}

// absolute resolves a path as the guest agent does: from the template's directory, or else the user's home.
func (g *Guest) absolute(u user, name string) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	if name == "~" || strings.HasPrefix(name, "~/") {
		return path.Join(u.home, name[1:])
	}
	return joinPath(cmp.Or(g.template.GetCwd(), u.home), name)
}

func joinPath(dir, name string) string {
	if path.IsAbs(name) {
		return path.Clean(name)
	}
	return path.Join(dir, name)
}

// agentService implements the calls of guestpb.AgentServiceHandler that the control plane makes. Only a real runner
// makes the others.
type agentService struct {
	guestpb.UnimplementedAgentServiceHandler

	guest *Guest
}

func (agentService) Hello(context.Context, *guestpb.HelloRequest) (*guestpb.HelloResponse, error) {
	return &guestpb.HelloResponse{Capability: guestapi.Capability}, nil
}

func (s agentService) Processes(context.Context, *emptypb.Empty) (*guestpb.ProcessesResponse, error) {
	res := &guestpb.ProcessesResponse{}
	for _, c := range s.guest.commandsAndCells() {
		if info := c.describe(); info.GetExit() == nil {
			process := &guestpb.Process{Pid: info.GetPid(), Parent: 1, User: info.GetUser(), Argv: c.args, Command: info.GetId()}
			res.Processes = append(res.Processes, process)
		}
	}
	return res, nil
}
