// Package bundle holds the programs that the executable carries, and unpacks
// each once, into a folder named by its digest.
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

//go:embed payload
var payload embed.FS

// Unpack makes sure that the cache has this executable's runtime.
func Unpack(cache string) (unpacked.Runtime, error) {
	gvisor, err := unpack(cache, "gvisor")
	if err != nil {
		return unpacked.Runtime{}, err
	}
	guest, err := unpack(cache, "guest")
	if err != nil {
		return unpacked.Runtime{}, err
	}
	runtime := unpacked.At(cache, filepath.Base(gvisor)+"+"+filepath.Base(guest))
	runner, err := unpack(cache, "runner")
	runtime.Runner = filepath.Join(runner, "paddock-runner")
	return runtime, err
}

func unpack(cache, part string) (string, error) {
	digest, err := payload.ReadFile("payload/" + part + ".sha256")
	if err != nil {
		return "", errdefs.New(errdefs.Internal, "this executable was built without its runtime").WithHint("build it with `make build`")
	}
	dir := filepath.Join(cache, "runtimes", fmt.Sprintf("%s-%.16s", part, digest))
	if _, err := os.Stat(dir); !errors.Is(err, fs.ErrNotExist) {
		return dir, err
	}
	if err := dirstream.Publish(dir, func(staged string) error { return install(part, string(digest), staged) }); err != nil {
		return "", errdefs.New(errdefs.Internal, "cannot unpack the runtime into %s: %v", cache, err).
			WithHint("free some space there, or set PADDOCK_CACHE to another folder")
	}
	return dir, nil
}

func install(part, digest, dir string) error {
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	packed, err := payload.Open("payload/" + part + ".tar.zst")
	if err != nil {
		return err
	}
	defer packed.Close()
	plain, err := zstd.NewReader(packed, zstd.WithDecoderConcurrency(1))
	if err != nil {
		return err
	}
	defer plain.Close()
	hash := sha256.New()
	if err := archive.Unpack(io.TeeReader(plain, hash), dir); err != nil {
		return err
	}
	if _, err := io.Copy(hash, plain); err != nil {
		return err
	}
	if hex.EncodeToString(hash.Sum(nil)) != digest {
		return errors.New("the executable is damaged")
	}
	return errors.Join(os.Chmod(dir, 0o755), sparse.Sync(dir))
}
