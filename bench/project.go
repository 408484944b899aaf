package main

import (
	"archive/tar"
	"bufio"
	"context"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"os"
	"path/filepath"

	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

//go:embed project.sh
var projectScript string

// projectArchive returns the path of a tar file of the real project. The first call builds the project from the package
// registries, and later runs find the file in the user's cache.
func projectArchive(ctx context.Context) (string, error) {
	// The repository's own JavaScript tools are an ordinary node_modules, and are pinned already.
	inputs := map[string][]byte{}
	digest := sha256.New()
	digest.Write([]byte(projectScript))
	for _, name := range []string{"package.json", "package-lock.json"} {
		content, err := os.ReadFile(filepath.Join(harness.Root(), "tools", "node", name))
		if err != nil {
			return "", err
		}
		inputs[name] = content
		digest.Write(content)
	}

	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	archive := filepath.Join(cache, "paddock-bench", fmt.Sprintf("project-%.8x.tar", digest.Sum(nil)))
	if _, err := os.Stat(archive); err == nil {
		return archive, nil
	}
	log.Println("building the project into", archive)
	if err := buildProject(ctx, inputs, archive); err != nil {
		return "", fmt.Errorf("build the project: %w", err)
	}
	return archive, nil
}

// buildProject builds the project in a sandbox, so that its virtual environment works in other sandboxes.
func buildProject(ctx context.Context, inputs map[string][]byte, archive string) (err error) {
	s, err := harness.New("PADDOCK_POOL_SIZE=0")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	s.UseProxies()
	if err := s.Start(); err != nil {
		return err
	}
	box, err := s.Client.Create(ctx, paddock.CreateRequest{Allow: []string{"pypi", "npm"}, Ephemeral: true})
	if err != nil {
		return err
	}

	for name, content := range inputs {
		if _, err := box.Files.Write(ctx, projectDir+"/"+name, content); err != nil {
			return err
		}
	}
	script := fmt.Sprintf("cd %s\n%s\ntar --create --file=/tmp/project.tar .", projectDir, projectScript)
	if err := runScript(ctx, box, script); err != nil {
		return err
	}

	// The cache has one project at a time, and a download that fails leaves no file under the final name.
	if err := os.RemoveAll(filepath.Dir(archive)); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(archive), 0o755); err != nil {
		return err
	}
	if err := box.Files.Download(ctx, "/tmp/project.tar", archive+".partial"); err != nil {
		return err
	}
	return os.Rename(archive+".partial", archive)
}

// projectDir is where a sandbox has the project, relative to its home directory.
const projectDir = "project"

// loadProject unpacks copies of the project into a sandbox's writable layer. Only the first copy is usable. The others
// are scrambled, each differently, so that storage finds no content that they share.
func loadProject(ctx context.Context, s *harness.Server, box *paddock.Sandbox, copies int) error {
	archive, err := projectArchive(ctx)
	if err != nil {
		return err
	}
	for i := range copies {
		dir := projectDir
		if i > 0 {
			dir = fmt.Sprint("copy", i)
		}
		if err := uploadScrambled(ctx, s.Client.Endpoint(), box, dir, archive, byte(i)); err != nil {
			return fmt.Errorf("upload the project: %w", err)
		}
	}
	// Until git has recorded the new inodes, each `git status` reads every file.
	return runScript(ctx, box, "git -C "+projectDir+" status")
}

// uploadScrambled calls the API itself, because the SDK uploads only directories that exist on the host.
func uploadScrambled(
	ctx context.Context, to paddock.Endpoint, box *paddock.Sandbox, dir, archive string, offset byte,
) error {
	body, writer := io.Pipe()
	defer body.Close()
	go func() { writer.CloseWithError(copyScrambled(writer, archive, offset)) }()

	url := fmt.Sprintf("%s/v1/sandboxes/%s/files/archive?path=%s", to.URL, box.ID, dir)
	req, err := http.NewRequestWithContext(ctx, http.MethodPut, url, body)
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+to.APIKey)
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	reply, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode >= http.StatusMultipleChoices {
		err = fmt.Errorf("%s: %s", res.Status, reply)
	}
	return err
}

// copyScrambled copies a tar file, adding offset to each byte of its files. That keeps their sizes, and how well they
// compress.
func copyScrambled(to io.Writer, archive string, offset byte) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer file.Close()

	buffered := bufio.NewWriterSize(to, 1<<20)
	reader := tar.NewReader(file)
	writer := tar.NewWriter(buffered)
	for {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(writer.Close(), buffered.Flush())
		}
		if err != nil {
			return err
		}
		content, err := io.ReadAll(reader)
		if err != nil {
			return err
		}
		for i := range content {
			content[i] += offset
		}
		if err := writer.WriteHeader(header); err != nil {
			return err
		}
		if _, err := writer.Write(content); err != nil {
			return err
		}
	}
}
