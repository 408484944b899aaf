package cli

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

// anyDepth lists a folder to its end, since no path has more steps.
const anyDepth = 4096

// runCopies carries a run's --in and --out paths, and remembers enough to tell afterwards which side changed a file.
type runCopies struct {
	box   *paddock.Sandbox
	flags *runFlags
	// files has the rights of the command's user.
	files *paddock.Files
	// here is the working directory, with no links in it.
	here  string
	began time.Time
	// sent has the local files that were copied in, by their absolute paths.
	sent    map[string]sentFile
	outputs []output
}

type sentFile struct {
	remote string
	stamp  stamp
}

// stamp differs after any change to a local file. That of a missing file is zero.
type stamp struct {
	size              int64
	modified, changed int64
}

func stampOf(info fs.FileInfo) stamp {
	if info == nil {
		return stamp{}
	}
	stat := info.Sys().(*syscall.Stat_t) //nolint:errcheck // on Linux it is
	return stamp{size: stat.Size, modified: stat.Mtim.Nano(), changed: stat.Ctim.Nano()}
}

// output is one --out path.
type output struct {
	// flag is the path as it was given, source is its path in the sandbox, and name is its name here.
	flag, source, name string
	// before has what the sandbox held before the command, by the path that each entry has from the working
	// directory. It is nil if everything is copied, and not only what the command changed.
	before map[string]paddock.Entry
}

// copyIn uploads the inputs, and notes the state of both sides.
func copyIn(ctx context.Context, box *paddock.Sandbox, flags *runFlags) (*runCopies, error) {
	c := &runCopies{
		box: box, flags: flags, files: box.Files.As(flags.command.request.User),
		began: time.Now(), sent: map[string]sentFile{},
	}
	for _, local := range flags.in {
		if err := c.send(ctx, local); err != nil {
			return nil, fmt.Errorf("--in %s: %w", local, err)
		}
	}
	for _, remote := range flags.out {
		if err := c.expect(ctx, remote); err != nil {
			return nil, fmt.Errorf("--out %s: %w", remote, err)
		}
	}
	return c, nil
}

func (c *runCopies) send(ctx context.Context, local string) error {
	var stamps map[string]stamp
	absolute, err := archive.Resolve(local)
	if err == nil && len(c.flags.out) > 0 {
		stamps, err = stampTree(local) // before the upload, so that an edit during it counts as an edit
	}
	if err != nil {
		return err
	}
	entry, err := c.box.Files.Upload(ctx, local, inName(local))
	if err != nil {
		return err
	}
	for name, stamp := range stamps {
		c.sent[filepath.Join(absolute, name)] = sentFile{remote: path.Join(entry.ExactPath(), name), stamp: stamp}
	}
	return nil
}

// stampTree returns the stamps of a file or a folder and all below it, by their paths from there.
func stampTree(root string) (map[string]stamp, error) {
	if info, err := os.Stat(root); err == nil && info.IsDir() {
		root += "/." // as an upload does, follow a link to a folder
	}
	stamps := map[string]stamp{}
	err := filepath.WalkDir(root, func(file string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		name, err := filepath.Rel(root, file)
		if err != nil {
			return err
		}
		info, _ := entry.Info() // a file that has just gone gets the stamp of a missing one
		stamps[name] = stampOf(info)
		return nil
	})
	return stamps, err
}

// expect adds an output. If that is the working directory or was itself copied in, only changes come back.
func (c *runCopies) expect(ctx context.Context, remote string) (err error) {
	if c.here, err = archive.Resolve("."); err != nil {
		return err
	}
	out := output{flag: remote, source: remote, name: outName(remote)}
	if cwd := c.flags.command.request.Cwd; cwd != "" && !path.IsAbs(remote) && !strings.HasPrefix(remote, "~") {
		out.source = cwd + "/" + remote
	}
	if _, sent := c.sent[filepath.Join(c.here, out.name)]; sent || out.name == "." {
		if out.before, err = c.listBefore(ctx, out); err != nil {
			return err
		}
	}
	c.outputs = append(c.outputs, out)
	return nil
}

func (c *runCopies) listBefore(ctx context.Context, out output) (map[string]paddock.Entry, error) {
	top, err := c.files.Stat(ctx, out.source)
	if paddock.ErrorCode(err) == "file_not_found" {
		return nil, nil //nolint:nilnil // whatever is there afterwards is new
	}
	if err != nil {
		return nil, err
	}
	if _, sent := c.sentAs(out.name, top); !sent && out.name != "." {
		return nil, nil //nolint:nilnil // it only shares its name with an input
	}
	before := map[string]paddock.Entry{out.name: *top}
	if top.Type == paddock.TypeFile {
		return before, nil
	}
	entries, err := c.files.List(ctx, out.source, anyDepth)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		name, err := filepath.Rel(top.ExactPath(), entry.ExactPath())
		if err != nil {
			return nil, err
		}
		before[filepath.Join(out.name, name)] = entry
	}
	return before, nil
}

// sentAs returns the stamp that a local name had when it was copied in, if an entry of the sandbox is that copy.
func (c *runCopies) sentAs(name string, entry *paddock.Entry) (stamp, bool) {
	file, sent := c.sent[filepath.Join(c.here, name)]
	return file.stamp, sent && file.remote == path.Clean(entry.ExactPath())
}

// outputsExist reports whether the sandbox has every output.
func (c *runCopies) outputsExist(ctx context.Context) bool {
	for _, out := range c.outputs {
		if _, err := c.files.Stat(ctx, out.source); err != nil {
			return false
		}
	}
	return true
}

// copyOut brings one output back, and returns what the user should know about it. A failure changes nothing here.
func (c *runCopies) copyOut(ctx context.Context, out output) (notes []string, err error) {
	stage, err := archive.NewStage(c.here)
	if err != nil {
		return nil, err
	}
	defer stage.Close()
	staged := filepath.Join(stage.Path(), out.name)
	if err := c.files.DownloadWith(ctx, out.source, staged, paddock.DownloadOptions{Force: true}); err != nil {
		return nil, err
	}
	if out.before[out.name].Type == paddock.TypeFile {
		// A lone file travels without its time, which tells whether the command wrote it.
		entry, err := c.files.Stat(ctx, out.source)
		if err != nil {
			return nil, err
		}
		if err := os.Chtimes(staged, entry.ModifiedAt, entry.ModifiedAt); err != nil {
			return nil, err
		}
	}
	r := &reconciler{runCopies: c, before: out.before, staged: stage.Path()}
	r.noteRemovals()
	if _, err := r.reconcile(out.name); err != nil {
		return nil, err
	}
	if err := stage.Merge(c.flags.force); err != nil {
		return nil, err
	}
	return r.notes, r.applyExecutableBits()
}
