package runfiles

import (
	"io/fs"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// runScenario is a run of `--in . --out .` whose sandbox is played by the staging directory.
type runScenario struct {
	*reconciler

	t *testing.T
}

// newRunScenario copies in one file for each name, with the content "original".
func newRunScenario(t *testing.T, names ...string) *runScenario {
	transfer := &Transfer{workDir: t.TempDir(), started: time.Now(), uploaded: map[string]uploadedFile{}}
	s := &runScenario{t: t, reconciler: &reconciler{
		Transfer:   transfer,
		before:     map[string]paddock.Entry{".": {Type: paddock.TypeDirectory}},
		stageDir:   t.TempDir(),
		executable: map[string]bool{},
	}}

	for _, name := range names {
		s.write(s.localPath(name), "original")
		s.write(s.stagedPath(name), "original")

		remote := "/home/user/" + name
		staged := lstat(s.stagedPath(name))
		s.uploaded[s.localPath(name)] = uploadedFile{remote: remote, stamp: stampOf(lstat(s.localPath(name)))}
		s.before[name] = paddock.Entry{
			Path:       remote,
			Type:       paddock.TypeFile,
			Mode:       0o600,
			Size:       staged.Size(),
			ModifiedAt: staged.ModTime(),
		}
	}
	return s
}

func (s *runScenario) write(path, content string) {
	require.NoError(s.t, os.WriteFile(path, []byte(content), 0o600))
}

// toMerge reconciles the staging directory, and returns the content of the files that are left in it.
func (s *runScenario) toMerge() map[string]string {
	s.warnOfRemovals()
	_, err := s.reconcile(".")
	require.NoError(s.t, err)

	entries, err := os.ReadDir(s.stageDir)
	require.NoError(s.t, err)
	files := map[string]string{}
	for _, entry := range entries {
		content, err := os.ReadFile(s.stagedPath(entry.Name()))
		require.NoError(s.t, err)
		files[entry.Name()] = string(content)
	}
	return files
}

func TestOnlyTheCommandsChangesAreMerged(t *testing.T) {
	s := newRunScenario(t, "untouched", "by-command", "by-user", "by-both-alike")
	s.write(s.stagedPath("by-command"), "the command's")
	s.write(s.stagedPath("new"), "new")
	s.write(s.localPath("by-user"), "the user's")
	s.write(s.stagedPath("by-both-alike"), "the same edit")
	s.write(s.localPath("by-both-alike"), "the same edit")

	require.Equal(t, map[string]string{"by-command": "the command's", "new": "new"}, s.toMerge())
	require.Empty(t, s.warnings)
}

func TestAConflictKeepsBothVersions(t *testing.T) {
	s := newRunScenario(t, "edited", "removed")
	s.write(s.stagedPath("edited"), "the command's")
	s.write(s.localPath("edited"), "the user's")
	s.write(s.localPath("edited.sandbox"), "from an earlier run")
	s.write(s.stagedPath("removed"), "the command's")
	require.NoError(t, os.Remove(s.localPath("removed")))

	want := map[string]string{"edited.sandbox-2": "the command's", "removed.sandbox": "the command's"}
	require.Equal(t, want, s.toMerge())
	require.Equal(t, []string{
		"edited was changed here during the run, so the sandbox's version is saved as edited.sandbox-2",
		"removed was removed here during the run, so the sandbox's version is saved as removed.sandbox",
	}, s.warnings)
}

func TestARewriteThatRestoresTheTimeIsStillMerged(t *testing.T) {
	s := newRunScenario(t, "file")
	s.write(s.stagedPath("file"), "ORIGINAL")
	modified := s.before["file"].ModifiedAt
	require.NoError(t, os.Chtimes(s.stagedPath("file"), modified, modified))

	require.Equal(t, map[string]string{"file": "ORIGINAL"}, s.toMerge())
}

func TestTheCommandCannotRemoveALocalFile(t *testing.T) {
	s := newRunScenario(t, "file")
	require.NoError(t, os.Remove(s.stagedPath("file")))

	require.Empty(t, s.toMerge())
	require.FileExists(t, s.localPath("file"))
	require.Equal(t, []string{"the command removed these files in the sandbox, but they are kept here: file"}, s.warnings)
}

func TestAFileMadeExecutableStaysPrivate(t *testing.T) {
	s := newRunScenario(t, "script")
	require.NoError(t, os.Chmod(s.stagedPath("script"), 0o777))

	require.Empty(t, s.toMerge())
	require.NoError(t, s.applyExecutableBits())
	require.Equal(t, fs.FileMode(0o700), lstat(s.localPath("script")).Mode())
}
