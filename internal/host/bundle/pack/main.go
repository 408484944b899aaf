// Command pack writes the archives and digests that package bundle embeds. The Makefile runs it.
//
//	pack gvisor DIRECTORY OUT    packs runsc and its helper programs
//	pack guest PROGRAM OUT       packs the guest agent as a boot image
//	pack runner DIRECTORY OUT    packs the runner
package main

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/erofs/go-erofs"
	"github.com/klauspost/compress/zstd"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
	"github.com/paddock-run/paddock/sdk/go/archive"
)

// epoch is the modification time of every packed file, so that equal sources give an equal digest.
var epoch = time.Unix(946684800, 0)

// mountPoints must exist in the boot image, because the image is read-only in the guest.
var mountPoints = []string{
	"/dev", "/mnt", "/proc", "/sys", "/tmp",
	guestapi.TemplateDir, guestapi.LayerDir, guestapi.SpoolDir, guestapi.RootDir,
}

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: pack gvisor|guest|runner SOURCE OUT")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(part, source, out string) error {
	if part != "guest" {
		return packDirectory(source, filepath.Join(out, part))
	}

	dir, err := os.MkdirTemp("", "paddock-pack-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := writeBootImage(filepath.Join(dir, "boot.erofs"), source); err != nil {
		return err
	}
	return packDirectory(dir, filepath.Join(out, part))
}

// packDirectory writes dir as PREFIX.tar.zst, and the digest of the uncompressed archive as PREFIX.sha256.
func packDirectory(dir, prefix string) error {
	if err := filepath.WalkDir(dir, normalize); err != nil {
		return fmt.Errorf("set modes and times: %w", err)
	}
	var tarball bytes.Buffer
	if err := archive.Pack(&tarball, dir); err != nil {
		return fmt.Errorf("archive %s: %w", dir, err)
	}

	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return fmt.Errorf("create the compressor: %w", err)
	}
	if err := os.WriteFile(prefix+".tar.zst", encoder.EncodeAll(tarball.Bytes(), nil), 0o644); err != nil {
		return err
	}
	return os.WriteFile(prefix+".sha256", fmt.Appendf(nil, "%x", sha256.Sum256(tarball.Bytes())), 0o644)
}

// normalize gives a file a fixed mode and time, so that neither the umask nor the clock affects the digest.
func normalize(name string, _ fs.DirEntry, err error) error {
	if err != nil {
		return err
	}
	if err := os.Chmod(name, 0o755); err != nil {
		return err
	}
	return os.Chtimes(name, epoch, epoch)
}

// writeBootImage writes the EROFS image that a guest boots from: the guest agent and its empty mount points.
func writeBootImage(name, agentPath string) error {
	agent, err := os.ReadFile(agentPath)
	if err != nil {
		return err
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	defer out.Close()

	image := erofs.Create(out, erofs.WithBuildTime(uint64(epoch.Unix()), 0))
	for _, dir := range mountPoints {
		if err := image.Mkdir(dir, 0o755); err != nil {
			return fmt.Errorf("add %s to the boot image: %w", dir, err)
		}
	}
	program, err := image.Create(guestapi.Program)
	if err != nil {
		return fmt.Errorf("add the guest agent to the boot image: %w", err)
	}
	_, err = program.Write(agent)
	if err := errors.Join(err, program.Chmod(0o755), program.Close(), image.Close()); err != nil {
		return fmt.Errorf("write the boot image: %w", err)
	}
	return nil
}
