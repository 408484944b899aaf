package e2e

import (
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

var terminatingSignals = func() []syscall.Signal {
	// Under nohup, child processes would inherit the ignored SIGHUP. Handling the signal here restores its default for
	// them.
	if signal.Ignored(syscall.SIGHUP) {
		signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP)
	}
	return []syscall.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}
}()

// behindProxy returns a CLI command that reaches the server through a proxy. The proxy passes each response to edit.
func (u user) behindProxy(edit func(*http.Response), args ...string) *exec.Cmd {
	u.t.Helper()
	server, err := url.Parse(u.Client.Endpoint().URL)
	require.NoError(u.t, err)
	proxy := httptest.NewServer(&httputil.ReverseProxy{
		Rewrite:        func(r *httputil.ProxyRequest) { r.SetURL(server) },
		ModifyResponse: func(res *http.Response) error { edit(res); return nil },
		FlushInterval:  -1,
		ErrorLog:       log.New(io.Discard, "", 0),
	})
	u.t.Cleanup(proxy.Close)
	cmd := u.Command(args...)
	cmd.Env = append(cmd.Env, "PADDOCK_URL="+proxy.URL)
	return cmd
}

func requireExitBySignal(t *testing.T, cmd *exec.Cmd, sent syscall.Signal) {
	t.Helper()
	require.Error(t, cmd.Wait())
	require.Equal(t, 128+int(sent), cmd.ProcessState.ExitCode(), cmd.Args)
}

func TestASignalDuringACreateDeletesTheSandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	// The clone never finishes, so the create never returns.
	cloning := make(chan struct{})
	stalled := "https://" + serve(func(_ http.ResponseWriter, r *http.Request) {
		cloning <- struct{}{}
		<-r.Context().Done()
	}) + "/owner/demo.git"
	for i, args := range [][]string{
		{"run", "--git", stalled, "true"}, {"create", "--git", stalled}, {"run", "--git", stalled, "true"},
	} {
		cmd := u.Command(args...)
		require.NoError(t, cmd.Start())
		<-cloning
		require.NoError(t, cmd.Process.Signal(terminatingSignals[i]))
		requireExitBySignal(t, cmd, terminatingSignals[i])
		require.Equal(t, "[]", u.ok("ls", "--json"))
	}
}

func TestACreateWithoutUndoOutlivesItsCaller(t *testing.T) {
	t.Parallel()
	client := newTeam(t)
	ctx, cancel := context.WithCancel(t.Context())
	stalled := "https://" + serve(func(_ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
	}) + "/owner/demo.git"
	_, err := client.Create(paddock.WithoutUndo(ctx), paddock.CreateRequest{Name: "slow", Git: stalled})
	require.ErrorIs(t, err, context.Canceled)
	box := client.Sandbox("slow")
	require.Equal(t, "starting", info(t, box).State)
	require.NoError(t, box.Delete(t.Context()))
}

func TestAnInterruptedCreateKeepsAnExistingSandbox(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	id := u.ok("create", "--name", "mine")
	answered := make(chan struct{})
	cmd := u.behindProxy(func(res *http.Response) {
		if res.Request.Method == http.MethodPost && res.StatusCode == http.StatusOK {
			close(answered)
			<-res.Request.Context().Done()
		}
	}, "create", "--name", "mine")
	require.NoError(t, cmd.Start())
	<-answered
	require.NoError(t, cmd.Process.Signal(syscall.SIGINT))
	requireExitBySignal(t, cmd, syscall.SIGINT)
	require.Equal(t, id, u.ok("ls", "-q"))
	u.ok("rm", id)
}

func TestSandboxesAreDeletedIfTheirIDsCannotBePrinted(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	parent := createOn(t, u.Client, paddock.CreateRequest{}).ID
	for _, args := range [][]string{{"create"}, {"fork", parent, "-n", "2"}} {
		reader, writer, err := os.Pipe()
		require.NoError(t, err)
		require.NoError(t, reader.Close())
		cmd := u.Command(args...)
		cmd.Stdout = writer
		require.NoError(t, cmd.Start())
		require.NoError(t, writer.Close())
		requireExitBySignal(t, cmd, syscall.SIGPIPE)
		require.Equal(t, parent, u.ok("ls", "-q"))
	}

	// The signal is sent while the proxy has the request, and a fork takes far longer than delivering a signal.
	server, err := url.Parse(u.Client.Endpoint().URL)
	require.NoError(t, err)
	forking := make(chan struct{})
	signalled := make(chan struct{})
	proxy := httptest.NewServer(&httputil.ReverseProxy{Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(server)
		if strings.HasSuffix(r.In.URL.Path, "/fork") {
			close(forking)
			<-signalled
		}
	}})
	defer proxy.Close()
	cmd := u.Command("fork", parent, "-n", "2")
	cmd.Env = append(cmd.Env, "PADDOCK_URL="+proxy.URL)
	require.NoError(t, cmd.Start())
	<-forking
	require.NoError(t, cmd.Process.Signal(syscall.SIGTERM))
	close(signalled)
	requireExitBySignal(t, cmd, syscall.SIGTERM)
	require.Equal(t, parent, u.ok("ls", "-q"))
}

// stallingBody delivers the start of a response body, and then blocks until the client disconnects.
type stallingBody struct {
	io.ReadCloser

	left    int
	stalled chan<- struct{}
	gone    <-chan struct{}
}

func (b *stallingBody) Read(p []byte) (int, error) {
	if b.left == 0 {
		close(b.stalled)
		<-b.gone
		return 0, io.ErrUnexpectedEOF
	}
	n, err := b.ReadCloser.Read(p[:min(len(p), b.left)])
	b.left -= n
	return n, err
}

func TestAnInterruptedCopyChangesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	const fill = "mkdir d; echo theirs >d/a; head -c 40M /dev/zero >d/large"
	sh(t, createOn(t, u.Client, paddock.CreateRequest{Name: "box"}), fill)
	u.write("work/d/a", "mine")
	before := treeOf(t, u.path("work"))
	for i, args := range [][]string{
		{"cp", "box:d", "."}, {"cp", "box:d/large", "d/a"}, {"run", "--name", "run", "--out", "d", "sh", "-c", fill},
	} {
		stalled := make(chan struct{})
		cmd := u.behindProxy(func(res *http.Response) {
			if path := res.Request.URL.Path; strings.HasSuffix(path, "/files") || strings.HasSuffix(path, "/archive") {
				res.Body = &stallingBody{
					ReadCloser: res.Body, left: 30 << 20, stalled: stalled, gone: res.Request.Context().Done(),
				}
			}
		}, args...)
		cmd.Dir = u.path("work")
		require.NoError(t, cmd.Start())
		<-stalled
		require.NoError(t, cmd.Process.Signal(terminatingSignals[i]))
		requireExitBySignal(t, cmd, terminatingSignals[i])
		require.Equal(t, before, treeOf(t, u.path("work")))
	}
	require.Equal(t, "theirs", u.ok("cp", "run:d/a", "-"), "the result that was not saved can still be fetched")
	u.ok("rm", "run")
}

func TestResultsAreSavedAfterTheirReaderHasGone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.write("work/tasks.jsonl", `{"id": "t", "command": "echo batch >f", "outputs": ["f"]}`)
	require.Equal(t, "1\n0 late\ny\n141 early\nbatch\nbatch\n[]", u.shellOK("work", `
		paddock run --out late -- sh -c 'seq 300000; seq 300000 >&2; echo late >late' 2>&1 | head -1
		echo ${PIPESTATUS[0]} $(cat late)
		paddock run --out early -- sh -c 'echo early >early; yes' | head -1
		echo ${PIPESTATUS[0]} $(cat early)
		paddock batch run tasks.jsonl --name b --out first 2>&1 | true
		paddock batch results b --out second | true
		cat first/t/f second/t/f; paddock ls --json`))
}

func TestFiguresAreSavedAfterTheirReaderHasGone(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	createOn(t, u.Client, paddock.CreateRequest{Name: "box"})
	u.write("work/figure-1.svg", "mine")
	u.write("work/cell.py",
		"print('line\\n' * 100000)\nclass Figure:\n  def _repr_svg_(self): return '<svg/>'\nFigure()")
	require.Equal(t, "line\nmine<svg/>",
		u.shellOK("work", "paddock code box -f cell.py | head -1; cat figure-1.svg figure-2.svg"))
}

func TestAHangUpUnderNohupIsIgnored(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	var out syncBuffer
	cmd := u.shellCommand("work", `exec nohup paddock run -i -- sh -c 'echo started; read line; sleep 0.3; echo $line'`)
	cmd.Stdout = &out
	stdin, err := cmd.StdinPipe()
	require.NoError(t, err)
	require.NoError(t, cmd.Start())
	out.await(t, "started")
	require.NoError(t, cmd.Process.Signal(syscall.SIGHUP))
	require.NoError(t, errOf(io.WriteString(stdin, "finished\n")))
	require.NoError(t, cmd.Wait())
	require.Equal(t, "started\nfinished\n", out.String())
}
