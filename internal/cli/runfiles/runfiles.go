// Package runfiles copies the --in and --out paths of the CLI's `paddock run`. It records the state of both sides
// before the command runs, so that copying the outputs back never overwrites an edit that the user made meanwhile.
package runfiles

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// unlimitedDepth lists a directory recursively. No path has more components than this.
const unlimitedDepth = 4096

// Options say what to copy.
type Options struct {
	// Inputs are local paths, and Outputs are paths in the sandbox.
	Inputs, Outputs []string
	// Force allows writing to a local git repository's data.
	Force bool
	// User and Cwd are those of the command. Outputs are read as User, and relative ones start from Cwd.
	User, Cwd string
}

// Transfer is the state of one run's copies.
type Transfer struct {
	// Outputs has one element for each of Options.Outputs.
	Outputs []Output

	options Options
	box     *paddock.Sandbox
	// files accesses the sandbox as the command's user.
	files *paddock.Files
	// workDir is the local working directory, with symbolic links resolved.
	workDir string
	started time.Time
	// uploaded has every local file that was copied in, by its absolute path.
	uploaded map[string]uploadedFile
}

// Output is one --out path.
type Output struct {
	// Arg is the path as the user gave it, and Source is the path in the sandbox.
	Arg, Source string

	// name is the local name, relative to the working directory.
	name string
	// before has what the sandbox held before the command, by local name. It is nil if the whole output is copied back,
	// rather than only what the command changed.
	before map[string]paddock.Entry
}

type uploadedFile struct {
	remote string
	stamp  stamp
}

// stamp changes whenever a local file does. A missing file has the zero stamp.
type stamp struct {
	size         int64
	mtime, ctime int64
}

func stampOf(info fs.FileInfo) stamp {
	if info == nil {
		return stamp{}
	}
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // on Linux it always has this type
	return stamp{size: stat.Size, mtime: stat.Mtim.Nano(), ctime: stat.Ctim.Nano()}
}

// CopyIn uploads the inputs and records the state of both sides. Call it before the command starts.
func CopyIn(ctx context.Context, box *paddock.Sandbox, options Options) (*Transfer, error) {
	t := &Transfer{
		options:  options,
		box:      box,
		files:    box.Files.As(options.User),
		started:  time.Now(),
		uploaded: map[string]uploadedFile{},
	}
	for _, local := range options.Inputs {
		if err := t.upload(ctx, local); err != nil {
			return nil, fmt.Errorf("--in %s: %w", local, err)
		}
	}
	for _, remote := range options.Outputs {
		if err := t.addOutput(ctx, remote); err != nil {
			return nil, fmt.Errorf("--out %s: %w", remote, err)
		}
	}
	return t, nil
}

func (t *Transfer) upload(ctx context.Context, local string) error {
	absolute, err := archive.Resolve(local)
	if err != nil {
		return err
	}

	// The stamps are taken before the upload, so that an edit during the upload is noticed.
	var stamps map[string]stamp
	if len(t.options.Outputs) > 0 {
		stamps, err = stampTree(local)
		if err != nil {
			return err
		}
	}

	entry, err := t.box.Files.Upload(ctx, local, SandboxName(local))
	if err != nil {
		return err
	}
	for name, stamp := range stamps {
		t.uploaded[filepath.Join(absolute, name)] = uploadedFile{remote: path.Join(entry.ExactPath(), name), stamp: stamp}
	}
	return nil
}

// stampTree returns the stamps of root and of everything below it, by their paths relative to root.
func stampTree(root string) (map[string]stamp, error) {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += "/." // follow a link to a directory, as the upload does
	}

	stamps := map[string]stamp{}
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, file)
		if err != nil {
			return fmt.Errorf("name %s: %w", file, err)
		}
		info, _ := entry.Info() // a file that has just been removed gets the zero stamp
		stamps[name] = stampOf(info)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list the local files: %w", err)
	}
	return stamps, nil
}

// addOutput records an output. If it is the working directory or was also an input, only its changes will come back.
func (t *Transfer) addOutput(ctx context.Context, remote string) error {
	var err error
	t.workDir, err = archive.Resolve(".")
	if err != nil {
		return err
	}

	out := Output{Arg: remote, Source: remote, name: LocalName(remote)}
	if t.options.Cwd != "" && !path.IsAbs(remote) && !strings.HasPrefix(remote, "~") {
		out.Source = t.options.Cwd + "/" + remote
	}
	if _, wasInput := t.uploaded[t.localPath(out.name)]; wasInput || out.name == "." {
		out.before, err = t.listBefore(ctx, out)
		if err != nil {
			return err
		}
	}
	t.Outputs = append(t.Outputs, out)
	return nil
}

// listBefore returns the value for Output.before.
func (t *Transfer) listBefore(ctx context.Context, out Output) (map[string]paddock.Entry, error) {
	top, err := t.files.Stat(ctx, out.Source)
	if paddock.ErrorCode(err) == "file_not_found" {
		return nil, nil //nolint:nilnil // whatever is there afterwards is new
	}
	if err != nil {
		return nil, err
	}
	if _, uploaded := t.stampAtUpload(out.name, top); !uploaded && out.name != "." {
		return nil, nil //nolint:nilnil // the output only shares its name with an input
	}

	before := map[string]paddock.Entry{out.name: *top}
	if top.Type == paddock.TypeFile {
		return before, nil
	}
	entries, err := t.files.List(ctx, out.Source, unlimitedDepth)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, err := filepath.Rel(top.ExactPath(), entry.ExactPath())
		if err != nil {
			return nil, fmt.Errorf("list the sandbox's files: %w", err)
		}
		before[filepath.Join(out.name, name)] = entry
	}
	return before, nil
}

func (t *Transfer) localPath(name string) string { return filepath.Join(t.workDir, name) }

// stampAtUpload returns the stamp that a local file had when it was copied in. It also reports whether entry, a file in
// the sandbox, is that copy.
func (t *Transfer) stampAtUpload(name string, entry *paddock.Entry) (stamp, bool) {
	file, uploaded := t.uploaded[t.localPath(name)]
	return file.stamp, uploaded && file.remote == path.Clean(entry.ExactPath())
}

// OutputsExist reports whether the sandbox has every output.
func (t *Transfer) OutputsExist(ctx context.Context) bool {
	for _, out := range t.Outputs {
		if _, err := t.files.Stat(ctx, out.Source); err != nil {
			return false
		}
	}
	return true
}

// CopyOut copies one output back, and returns warnings for the user. It downloads to a staging directory first, so a
// failed download changes no local file.
func (t *Transfer) CopyOut(ctx context.Context, out Output) (warnings []string, err error) {
	stage, err := archive.NewStage(t.workDir)
	if err != nil {
		return nil, err
	}
	defer stage.Close()
	if err := t.download(ctx, out, filepath.Join(stage.Path(), out.name)); err != nil {
		return nil, err
	}

	r := &reconciler{Transfer: t, before: out.before, stageDir: stage.Path(), executable: map[string]bool{}}
	r.warnOfRemovals()
	if _, err := r.reconcile(out.name); err != nil {
		return nil, err
	}
	if err := stage.Merge(t.options.Force); err != nil {
		return nil, err
	}
	return r.warnings, r.applyExecutableBits()
}

func (t *Transfer) download(ctx context.Context, out Output, staged string) error {
	if err := t.files.DownloadWith(ctx, out.Source, staged, paddock.DownloadOptions{Force: true}); err != nil {
		return err
	}
	if out.before[out.name].Type != paddock.TypeFile {
		return nil
	}

	// A single file is downloaded without its modification time, which tells whether the command wrote to it.
	entry, err := t.files.Stat(ctx, out.Source)
	if err != nil {
		return err
	}
	return os.Chtimes(staged, entry.ModifiedAt, entry.ModifiedAt)
}
