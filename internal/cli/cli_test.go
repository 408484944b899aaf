package cli

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"

	"github.com/paddock-run/paddock/internal/cli/output"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){
		"paddock": func() { os.Exit(Main("test")) },
	})
}

// TestScripts runs the transcripts in testdata. Each has its own fake API server, and three commands beyond those of
// package testscript:
//
//	reply METHOD PATH STATUS BODY   sets the answer to a route; a BODY of @FILE is read from that file
//	sent METHOD PATH                prints the query and the body of the route's last request, and fails if it had none
//	status N COMMAND...             runs the command, and fails unless it exits with N
func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			api := &fakeAPI{replies: map[string]fakeReply{}, requests: map[string]string{}}
			listener := httptest.NewServer(api)
			env.Defer(listener.Close)
			env.Values[fakeAPIKey{}] = api

			env.Setenv("PADDOCK_URL", listener.URL)
			env.Setenv("PADDOCK_API_KEY", "pdk_test")
			env.Setenv("PADDOCK_HOME", filepath.Join(env.WorkDir, "home"))
			env.Setenv("PADDOCK_CACHE", filepath.Join(env.WorkDir, "cache"))
			env.Setenv("TZ", "UTC")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"reply":  replyCommand,
			"sent":   sentCommand,
			"status": statusCommand,
		},
	})
}

type fakeAPIKey struct{}

// fakeAPI answers with scripted replies, and records the requests. Both maps are keyed by "METHOD PATH".
type fakeAPI struct {
	mu       sync.Mutex
	replies  map[string]fakeReply
	requests map[string]string
}

type fakeReply struct {
	status int
	body   string
}

func (api *fakeAPI) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	route := r.Method + " " + r.URL.Path

	api.mu.Lock()
	api.requests[route] = r.URL.RawQuery + strings.TrimSpace(string(body)) + "\n"
	reply, ok := api.replies[route]
	api.mu.Unlock()
	if !ok {
		problem := fmt.Sprintf(`{"code":"not_found","detail":"the script has no reply for %s"}`, route)
		reply = fakeReply{http.StatusNotFound, problem}
	}

	switch {
	case reply.status >= http.StatusBadRequest:
		w.Header().Set("Content-Type", "application/problem+json")
	case strings.HasSuffix(route, "/events"):
		w.Header().Set("Content-Type", "text/event-stream")
		reply.body += "\n" // an event ends with an empty line
	default:
		w.Header().Set("Content-Type", "application/json")
	}
	w.WriteHeader(reply.status)
	_, _ = io.WriteString(w, reply.body)
}

// lockAPI returns the script's server, which the caller must unlock.
func lockAPI(ts *testscript.TestScript) *fakeAPI {
	api, _ := ts.Value(fakeAPIKey{}).(*fakeAPI)
	api.mu.Lock()
	return api
}

func replyCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) != 4 {
		ts.Fatalf("usage: reply METHOD PATH STATUS BODY")
	}
	status, err := strconv.Atoi(args[2])
	ts.Check(err)
	body := args[3]
	if file, ok := strings.CutPrefix(body, "@"); ok {
		body = ts.ReadFile(file)
	}

	api := lockAPI(ts)
	defer api.mu.Unlock()
	api.replies[args[0]+" "+args[1]] = fakeReply{status, body}
}

func sentCommand(ts *testscript.TestScript, negated bool, args []string) {
	api := lockAPI(ts)
	defer api.mu.Unlock()

	request, received := api.requests[strings.Join(args, " ")]
	if received == negated {
		ts.Fatalf("the server received these routes: %q", slices.Sorted(maps.Keys(api.requests)))
	}
	fmt.Fprint(ts.Stdout(), request)
}

func statusCommand(ts *testscript.TestScript, negated bool, args []string) {
	if negated || len(args) < 2 {
		ts.Fatalf("usage: status N COMMAND...")
	}

	status := 0
	err := ts.Exec(args[1], args[2:]...)
	if exitErr, ok := errors.AsType[*exec.ExitError](err); ok {
		status = exitErr.ExitCode()
	} else {
		ts.Check(err)
	}
	if strconv.Itoa(status) != args[0] {
		ts.Fatalf("the exit status is %d, want %s", status, args[0])
	}
}

func TestEveryCommandAndFlagHasHelp(t *testing.T) {
	var check func(cmd *cobra.Command)
	check = func(cmd *cobra.Command) {
		require.Regexp(t, `^[A-Z].{0,75}[^.]$`, cmd.Short, "the summary of %s", cmd.CommandPath())
		require.NotNil(t, cmd.Args, "%s does not check its arguments", cmd.CommandPath())
		cmd.Flags().VisitAll(func(flag *pflag.Flag) {
			require.NotEmpty(t, flag.Usage, "%s --%s", cmd.CommandPath(), flag.Name)
		})
		for _, subcommand := range cmd.Commands() {
			check(subcommand)
		}
	}
	check(newRootCommand(&output.Printer{}, "test"))
}
