package buildsource

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/paddock-run/paddock/internal/storage/image/devcontainer"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// uploadDevcontainer sends a dev container's project and local features, and returns the uploads by context name.
func (s *Source) uploadDevcontainer(ctx context.Context, client *paddock.Client) (map[string]string, error) {
	uploads := map[string]string{}
	for id, dir := range s.localFeatures {
		upload, err := client.Upload(ctx, func(w io.Writer) error { return archive.Pack(w, dir) })
		if err != nil {
			return nil, fmt.Errorf("the feature %s: %w", id, err)
		}
		uploads[id] = upload
	}

	ignored, err := workspaceIgnoreFunc(ctx, s.workspaceDir)
	if err != nil {
		return nil, err
	}
	pack := func(w io.Writer) error { return archive.PackExcept(w, s.workspaceDir, ignored) }
	uploads[devcontainer.WorkspaceContext], err = client.Upload(ctx, pack)
	return uploads, err
}

// workspaceIgnoreFunc says what is left out of a dev container's project. An editor would mount all of it, but a whole
// team can read a template. So .dockerignore still keeps out files such as .env, but nothing that belongs to the
// project's Git repository.
func workspaceIgnoreFunc(ctx context.Context, dir string) (dockerfile.IgnoreFunc, error) {
	ignore, err := dockerfile.LoadIgnoreFile(dir, "")
	if err != nil {
		return nil, err
	}
	for _, name := range []string{".git", ".dockerignore"} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return ignore, nil //nolint:nilerr // Without either file, there is nothing to bring back.
		}
	}
	tracked, err := trackedPaths(ctx, dir)
	if err != nil {
		return nil, err
	}
	return func(name string) (ignored, wholly bool) {
		if tracked[name] || name == ".git" || strings.HasPrefix(name, ".git/") {
			return false, false
		}
		return ignore(name)
	}, nil
}

// trackedPaths returns the files that Git tracks in a directory, and the directories that lead to them.
func trackedPaths(ctx context.Context, dir string) (map[string]bool, error) {
	// The repository's configuration could otherwise name a program for Git to run.
	cmd := exec.CommandContext(ctx, "git", "-c", "core.fsmonitor=false", "ls-files", "-z", "--recurse-submodules")
	cmd.Dir = dir
	cmd.Stderr = os.Stderr
	names, err := cmd.Output()
	if err != nil {
		return nil, fmt.Errorf("list the files that Git tracks in %s: %w", dir, err)
	}

	tracked := map[string]bool{}
	for name := range strings.SplitSeq(string(names), "\x00") {
		for ; name != "" && name != "." && !tracked[name]; name = path.Dir(name) {
			tracked[name] = true
		}
	}
	return tracked, nil
}
