// Package bundle embeds gVisor, the guest agent and the runner in the paddock executable. It runs in the server,
// which unpacks each part once into a directory of the cache that is named after the part's digest.
package bundle

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"

	"github.com/paddock-run/paddock/internal/host/bundle/unpacked"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/dirstream"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// payload has a PART.tar.zst and a PART.sha256 for each part. The pack command writes them.
//
//go:embed payload
var payload embed.FS

// Unpack makes sure that the cache contains this executable's runtime, and returns the paths of its programs.
func Unpack(cache string) (unpacked.Runtime, error) {
	gvisorDir, err := unpackPart(cache, "gvisor")
	if err != nil {
		return unpacked.Runtime{}, err
	}
	guestDir, err := unpackPart(cache, "guest")
	if err != nil {
		return unpacked.Runtime{}, err
	}
	runnerDir, err := unpackPart(cache, "runner")
	if err != nil {
		return unpacked.Runtime{}, err
	}

	runtime := unpacked.At(cache, filepath.Base(gvisorDir)+"+"+filepath.Base(guestDir))
	runtime.Runner = filepath.Join(runnerDir, unpacked.RunnerProgram)
	return runtime, nil
}

// unpackPart unpacks one part unless the cache already has it, and returns the part's directory.
func unpackPart(cache, part string) (string, error) {
	digest, err := payload.ReadFile("payload/" + part + ".sha256")
	if err != nil {
		return "", errdefs.New(errdefs.Internal, "this executable was built without its runtime").
			WithHint("build it with `make build`")
	}

	dir := unpacked.PartDir(cache, fmt.Sprintf("%s-%.16s", part, digest))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}

	err = dirstream.Publish(dir, func(staged string) error { return extract(part, string(digest), staged) })
	if err != nil {
		return "", errdefs.New(errdefs.Internal, "cannot unpack the runtime into %s: %v", cache, err).
			WithHint("free some space there, or set PADDOCK_CACHE to another directory")
	}
	return dir, nil
}

// extract writes the files of a part into a new directory, verifies their digest, and flushes them to disk.
func extract(part, digest, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	compressed, err := payload.Open("payload/" + part + ".tar.zst")
	if err != nil {
		return fmt.Errorf("open the embedded archive: %w", err)
	}
	defer compressed.Close()
	tarball, err := zstd.NewReader(compressed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return fmt.Errorf("decompress the embedded archive: %w", err)
	}
	defer tarball.Close()

	hash := sha256.New()
	if err := archive.Unpack(io.TeeReader(tarball, hash), dir); err != nil {
		return fmt.Errorf("extract the embedded archive: %w", err)
	}
	// The digest also covers any padding after the last file.
	if _, err := io.Copy(hash, tarball); err != nil {
		return fmt.Errorf("read the end of the embedded archive: %w", err)
	}
	if hex.EncodeToString(hash.Sum(nil)) != digest {
		return errors.New("the executable is damaged: its embedded archive has the wrong digest")
	}

	if err := os.Chmod(dir, 0o755); err != nil {
		return err
	}
	return sparse.SyncTree(dir)
}
