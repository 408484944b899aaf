package e2e

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/cgi"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// newGitServer serves OWNER/demo.git and OWNER/other.git with git's HTTP backend. Clients must send token as their
// password, unless it is empty. The second result runs a script in the server's directory.
func newGitServer(t *testing.T, owner, token string) (serve http.HandlerFunc, git func(script string) string) {
	t.Helper()
	dir := t.TempDir()
	git = func(script string) string {
		cmd := exec.Command("sh", "-ec", script)
		cmd.Dir = dir
		cmd.Env = []string{"OWNER=" + owner, "HOME=" + dir, "PATH=/usr/bin:/bin"}
		result := harness.Run(cmd)
		require.Zero(t, result.Status, result.Stderr)
		return strings.TrimSpace(result.Stdout)
	}
	git(`git config --global user.name test; git config --global user.email test@mock.test
		git config --global http.receivepack true
		git init -qb main work; cd work
		for step in v1 v2 v3; do echo $step >file; git add file; git commit -qm $step; git tag $step; done
		git update-ref refs/pull/1/head v3; git tag -d v3; git reset -q --hard v2
		git clone -q --mirror . ../$OWNER/demo.git; git clone -q --mirror . ../$OWNER/other.git`)
	program, err := exec.LookPath("git")
	require.NoError(t, err)
	backend := &cgi.Handler{
		Path: program,
		Args: []string{"http-backend"},
		Env:  []string{"GIT_PROJECT_ROOT=" + dir, "GIT_HTTP_EXPORT_ALL=1", "HOME=" + dir},
	}
	return func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != token {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}, git
}

func TestAPrivateRepositoryWorksWithOneSecret(t *testing.T) {
	t.Parallel()
	owner := "o" + rand.Text()
	name, token := newSecret(t, "--scope", "github:"+owner+"/demo")
	backend, git := newGitServer(t, owner, token)
	world.Mux.Handle("github.com/"+owner+"/", backend)
	world.Mux.HandleFunc("api.github.com/repos/"+owner+"/", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"private": %v}`, r.Header.Get("Authorization") == "token "+token)
	})
	url := "https://github.com/" + owner + "/demo"
	refused := shared.CLI("create", "--git", url)
	require.Equal(t, 1, refused.Status)
	require.Contains(t, refused.Stderr, "a private repository needs a secret")

	box := createOn(t, shared.Client, paddock.CreateRequest{Git: url, Secrets: []string{name}})
	sh(t, box,
		"cd demo && echo mine >file && git commit -qam 'From inside' && git push -q && git clone -q "+url+".git ../again")
	require.Equal(t, "From inside", git("git -C $OWNER/demo.git log -1 --format=%s main"))
	require.Equal(t, "true", sh(t, box, "cd demo && gh api 'repos/{owner}/{repo}' --jq .private"))
	require.Contains(t, sh(t, box, "! git ls-remote https://github.com/"+owner+"/other.git 2>&1"), "the gateway refused")
	require.Contains(t, sh(t, box, "! gh api repos/"+owner+"/other 2>&1"), "outside the scope of the secret "+name)
	require.Equal(t, "command.end ok git clone "+url, summarize(events(t, shared.Client, box.ID, "command.end"))[0])

	// The runner's directory holds the guest's whole disk.
	record := events(t, shared.Client, box.ID, "sandbox.start")[0]
	requireNowhere(t, fmt.Sprint(shared.Home, "/runners/", record.Details["runner"]), token,
		basicAuth("x-access-token:" + token)[6:])
	require.NotContains(t, sh(t, box, "env; cat demo/.git/config; sudo cat /proc/[0-9]*/environ 2>&1 | tr '\\0' '\\n'"),
		token)
}

func TestCloningAtARef(t *testing.T) {
	t.Parallel()
	backend, git := newGitServer(t, "o", "")
	url := serve(backend) + "/o/demo.git/"
	for ref, want := range map[string]string{
		"":                                      "v2",
		"v1":                                    "v1",
		git("git -C work rev-parse --short v1"): "v1",
		"refs/pull/1/head":                      "v3",
	} {
		require.Equal(t, want, cli(t, shared, "", "run", "--git", url, "--ref", ref, "--", "cat", "demo/file"), ref)
	}
	box := createOn(t, shared.Client, paddock.CreateRequest{Git: url})
	require.Empty(t, changes(t, box, paddock.ChangesRequest{}), "the clone is how it began")
	require.Contains(t, sh(t, box, "git ls-remote https://"+url), "refs/heads/main")
	require.Contains(t,
		run(t, box, paddock.CommandRequest{Script: "cd demo; git commit -qm x --allow-empty; git push"}).Notice,
		"/git-receive-pack'", "a clone allows no push")

	for code, req := range map[string][]paddock.CreateRequest{
		"clone_failed": {{Git: url, Ref: "absent"}, {Git: url + "absent"}},
		"invalid_request": {
			{Git: "git@github.com:o/demo.git"},
			{Git: "https://me:hunter2@" + url},
			{Git: url, Ref: "--upload-pack=x"},
			{Ref: "main"},
		},
	} {
		for _, req := range req {
			req.Name = "never-cloned"
			err := errOf(shared.Client.Create(t.Context(), req))
			requireCode(t, code, err)
			require.NotContains(t, err.Error(), "hunter2")
			requireCode(t, "sandbox_not_found", errOf(shared.Client.Connect(t.Context(), req.Name)))
		}
	}
}

func TestAddClonesARepository(t *testing.T) {
	t.Parallel()
	u := newUserWithTiny(t)
	backend, git := newGitServer(t, "o", "")
	host := serve(backend)
	url := "https://" + host + "/o/demo.git"
	first := git("git -C work rev-parse v1")
	git(`cd work; git checkout -qb docs; mkdir docs; echo page >docs/page; git add docs; git commit -qm docs
		git push -q ../o/demo.git docs; git checkout -q main`)
	u.write("Dockerfile", strings.ReplaceAll(`FROM tiny
ADD URL /r/default
ADD --checksum=`+first[:12]+` URL#v1 /r/tag
ADD --keep-git-dir URL#`+first+` /r/commit
ADD URL#docs:docs /r/subdir
`, "URL", url))
	u.fails(1, "--allow", "template", "build", "app")
	const inspect = "cd /r; echo $(cat default/file tag/file commit/file) subdir/* */.git"
	built := func() string {
		u.build("app", "--allow", host)
		return u.ok("run", "--template", "app", "--", "sh", "-c", inspect)
	}
	require.Equal(t, "v2 v1 v1 subdir/page commit/.git", built())

	git("cd work; echo moved >file; git commit -qam moved; git push -q ../o/demo.git main")
	require.Equal(t, "moved v1 v1 subdir/page commit/.git", built())

	u.write("Dockerfile", "FROM tiny\nADD --checksum="+first+" "+url+"#v2 /r\n")
	u.fails(1, "not that of --checksum", "template", "build", "app", "--allow", host)
}
