package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// shell runs a script on the host, in a subdirectory of the user's directory, with the CLI in PATH.
func (u user) shell(dir, script string) harness.Result {
	u.t.Helper()
	return harness.Run(u.shellCommand(dir, script))
}

func (u user) shellCommand(dir, script string) *exec.Cmd {
	u.t.Helper()
	require.NoError(u.t, os.MkdirAll(u.path(dir), 0o755))
	cmd := exec.Command("bash", "-ec", script)
	cmd.Dir = u.path(dir)
	cmd.Env = u.Command().Env
	cmd.Env = append(cmd.Env, "PATH="+filepath.Dir(u.Program)+":"+os.Getenv("PATH"),
		"GIT_AUTHOR_NAME=a", "GIT_AUTHOR_EMAIL=a@b", "GIT_COMMITTER_NAME=a", "GIT_COMMITTER_EMAIL=a@b")
	return cmd
}

func (u user) shellOK(dir, script string) string {
	u.t.Helper()
	result := u.shell(dir, script)
	require.Zero(u.t, result.Status, "%s\n%s", script, result.Stderr)
	return strings.TrimSpace(result.Stdout)
}

// treeOf returns the mode and the content of everything under a directory, by path.
func treeOf(t *testing.T, dir string) map[string]string {
	t.Helper()
	tree := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		require.NoError(t, err)
		info, err := entry.Info()
		require.NoError(t, err)
		content, _ := os.ReadFile(name) // This fails for a directory, which has no content.
		tree[strings.TrimPrefix(name, dir)] = fmt.Sprintf("%v %s", info.Mode(), content)
		return nil
	}))
	return tree
}

func TestNoCopyWritesIntoAnExistingRepository(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{Name: "box"})
	sh(t, box, `git init -q repo; cd repo; echo theirs >a; git add a; git commit -qm first
		printf '#!/bin/sh\ntouch hooked\n' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit; cd
		mkdir -p deep/repo upper/repo/.GIT file/repo; cp -r repo/.git deep/repo; echo x >upper/repo/.GIT/config
		echo 'gitdir: elsewhere' >file/repo/.git; for d in deep upper file; do echo theirs >$d/-first; done`)
	u.shellOK("work", `paddock cp box:repo .; cd repo; rm .git/hooks/pre-commit; git commit -q --allow-empty -m mine
		echo edit >a; ln -s .git/hooks ../repo/link
		paddock snapshot create box --name snap --files-only; paddock volume create vol; paddock volume cp . vol:repo`)
	before := treeOf(t, u.path("work"))
	for _, command := range []string{
		"cp box:repo .", "cp box:deep/. .", "cp box:upper/. .", "cp box:file/. .", "cp box:repo/.git repo",
		"cp box:repo/.git/hooks/pre-commit repo/.git/hooks", "cp box:repo/.git/hooks/pre-commit repo/link/",
		"snapshot cp snap repo .", "volume cp vol:repo .",
	} {
		result := u.shell("work", "paddock "+command)
		require.Equal(t, 1, result.Status, command)
		require.Contains(t, result.Stderr, "--force", command)
		require.Equal(t, before, treeOf(t, u.path("work")), command)
	}
	result := u.shell("work", "paddock run --out repo -- git init -q repo")
	require.Equal(t, 125, result.Status)
	require.Contains(t, result.Stderr, "the sandbox is kept for a day")
	require.Equal(t, before, treeOf(t, u.path("work")))
	u.shellOK("work", "paddock rm $(paddock ls -q | grep -v "+box.ID+"); paddock snapshot rm snap")

	require.Equal(t, "theirs\nfirst",
		u.shellOK("work", "paddock cp --force box:repo .; cd repo; cat a; git log --format=%s"))
}

func TestACopyOverAFileKeepsItsMode(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{Name: "box"})
	sh(t, box, `mkdir d; echo new >d/.env; echo new >d/fresh; chmod 700 d/fresh
		touch script d/script; chmod 755 script d/script`)
	require.Equal(t, "600 new\n600 new\n700", u.shellOK("out", `mkdir d; touch .env d/.env; chmod 600 .env d/.env
		paddock cp box:d/.env .; paddock cp box:d .
		for f in .env d/.env; do echo $(stat -c %a $f) $(cat $f); done; stat -c %a d/fresh`))
	u.shellOK("in", "mkdir d; echo 'echo ran' | tee script >d/script; paddock cp script box:; paddock cp d box:")
	require.Equal(t, "ran\nran", sh(t, box, "./script; d/script"))

	require.Equal(t, "755\n755", u.shellOK("in", `paddock volume create vol >/dev/null; chmod 755 script d/script
		for round in 1 2; do paddock volume cp script vol:; paddock volume cp d vol:; chmod 644 script d/script; done
		paddock volume cp vol:/ back; stat -c %a back/script back/d/script`))
	require.Equal(t, "new", u.shellOK("out", "paddock cp box:d/.env >(cat)"),
		"a descriptor is written to, and not replaced")
}

func TestACopyThatFailsHalfWayChangesNothing(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	box := createOn(t, u.Client, paddock.CreateRequest{Name: "box"})
	sh(t, box, "mkdir -p d/new; for name in a new/b z; do echo theirs >d/$name; done")
	u.write("work/d/a", "mine")
	u.write("work/d/z/inner", "mine")
	before := treeOf(t, u.path("work"))
	require.Equal(t, 1, u.shell("work", "paddock cp box:d .").Status)
	require.Equal(t, before, treeOf(t, u.path("work")))

	u.write("work/d/b/added", "mine")
	require.Equal(t, 1, u.shell("work", "paddock cp d box:").Status)
	require.Equal(t, "a new z theirs", sh(t, box, "echo $(ls -A d) $(cat d/a)"))
}

// runWhile runs the script inSandbox with `paddock run` from the project directory. It runs the script onHost after the
// inputs have been copied in and before inSandbox starts.
func runWhile(u user, flags, inSandbox, onHost string) harness.Result {
	u.t.Helper()
	var stdout, stderr syncBuffer
	u.write("script.sh", "set -e\necho started; read -r\n"+inSandbox)
	cmd := u.shellCommand("project", "paddock run -i --script ../script.sh "+flags)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	stdin, err := cmd.StdinPipe()
	require.NoError(u.t, err)
	require.NoError(u.t, cmd.Start())
	stdout.await(u.t, "started")
	u.shellOK("project", onHost)
	_, err = fmt.Fprintln(stdin)
	require.NoError(u.t, err)
	require.NoError(u.t, cmd.Wait(), stderr.String())
	return harness.Result{Stdout: stdout.String(), Stderr: stderr.String()}
}

func TestRunCopiesBackOnlyWhatTheCommandChanged(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.shellOK("project", `git init -q; mkdir gone
		for f in mine theirs both alike removed-here removed-there changed-removed gone/f tool sly .env
		do echo old >$f; done
		chmod 600 .env; git add -A; git commit -qm first`)
	result := runWhile(u, "--in . --out .", `git status >/dev/null
		for f in theirs both changed-removed new-both; do echo sandbox >$f; done; echo same >alike
		rm .env removed-there; echo sandbox >.env; chmod +x tool; mkdir -p made/empty; echo sandbox >made/f
		cp -p sly /tmp; echo sly >sly; touch -r /tmp/sly sly`,
		`for f in mine both new-both; do echo host >$f; done; echo same >alike; rm -r removed-here changed-removed gone
		git commit -qm second mine`)
	require.Equal(t, strings.Fields(`./.env:sandbox ./alike:same ./both.sandbox:sandbox ./both:host
		./changed-removed.sandbox:sandbox ./made/f:sandbox ./mine:host ./new-both.sandbox:sandbox ./new-both:host
		./removed-there:old ./sly:sly ./theirs:sandbox ./tool:old`),
		strings.Fields(u.shellOK("project", "grep -r --exclude-dir=.git '' . | LC_ALL=C sort")))
	require.Equal(t, "600 755 second first", u.shellOK("project",
		"test -d made/empty; test ! -e gone; git fsck --strict; echo $(stat -c %a .env tool) $(git log --format=%s)"))
	require.Contains(t, result.Stderr,
		"both was changed here during the run, so the sandbox's version is saved as both.sandbox")
	require.Contains(t, result.Stderr, "kept here: removed-there\n")
	require.Equal(t, "[]", u.ok("ls", "--json"))
}

func TestRunSavesACommitBesideTheRepository(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.shellOK("project", "git init -q; echo old >f; git add f; git commit -qm first")
	before := treeOf(t, u.path("project/.git"))
	const commit = ` --in . --out . -- sh -c 'echo $RANDOM$$ >>f; git commit -qam theirs; touch .git/hooks/pre-commit'`
	result := u.shell("project", "paddock run"+commit)
	require.Zero(t, result.Status, result.Stderr)
	require.Contains(t, result.Stderr, "saved as .git.sandbox")
	require.Equal(t, before, treeOf(t, u.path("project/.git")))
	require.Equal(t, "M f\ntheirs", u.shellOK("project",
		"git status --short; git fetch -q ./.git.sandbox; git log -1 --format=%s FETCH_HEAD"))

	require.Equal(t, "theirs",
		u.shellOK("project", "paddock run --force"+commit+"; git fsck --strict >&2; git log -1 --format=%s"))
}

func TestRunKeepsBothVersionsOfNamedOutputs(t *testing.T) {
	t.Parallel()
	u := newUser(t)
	u.shellOK("project", "mkdir src; for f in src/a src/b lone left report stale; do echo old >$f; done")
	runWhile(u, "--in src --in lone --in left --out src --out lone --out left --out report --out stale --out /etc/issue",
		"for f in src/b lone report stale; do echo sandbox >$f; done",
		"for f in src/a lone left report; do echo host >$f; done")
	require.Equal(t, strings.Fields(`./left:host ./lone.sandbox:sandbox ./lone:host ./report.sandbox:sandbox
		./report:host ./src/a:host ./src/b:sandbox ./stale:sandbox`),
		strings.Fields(u.shellOK("project", "rm issue; grep -r '' . | LC_ALL=C sort")))
}
