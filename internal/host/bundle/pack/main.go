// Command pack prepares what package bundle embeds. The Makefile runs it.
//
//	pack gvisor FOLDER OUT    packs runsc and its helpers
//	pack guest PROGRAM OUT    packs the guest agent as a boot image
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

// epoch dates every file, so that equal sources give an equal digest.
var epoch = time.Unix(946684800, 0)

func main() {
	if len(os.Args) != 4 {
		log.Fatal("usage: pack gvisor|guest|runner SOURCE OUT")
	}
	if err := run(os.Args[1], os.Args[2], os.Args[3]); err != nil {
		log.Fatal(err)
	}
}

func run(part, source, out string) error {
	if part == "guest" {
		dir, err := os.MkdirTemp("", "paddock-pack-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		if err := writeBootImage(filepath.Join(dir, "boot.erofs"), source); err != nil {
			return err
		}
		source = dir
	}
	err := filepath.WalkDir(source, func(name string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Chmod(name, 0o755), os.Chtimes(name, epoch, epoch))
	})
	var plain bytes.Buffer
	if err := errors.Join(err, archive.Pack(&plain, source)); err != nil {
		return err
	}
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	if err != nil {
		return err
	}
	return errors.Join(
		os.WriteFile(filepath.Join(out, part+".tar.zst"), encoder.EncodeAll(plain.Bytes(), nil), 0o644),
		os.WriteFile(filepath.Join(out, part+".sha256"), fmt.Appendf(nil, "%x", sha256.Sum256(plain.Bytes())), 0o644),
	)
}

func writeBootImage(name, agent string) error {
	program, err := os.ReadFile(agent)
	if err != nil {
		return err
	}
	out, err := os.Create(name)
	if err != nil {
		return err
	}
	defer out.Close()
	image := erofs.Create(out, erofs.WithBuildTime(uint64(epoch.Unix()), 0))
	for _, dir := range []string{
		"/dev", "/mnt", "/proc", "/sys", "/tmp", guestapi.TemplateDir, guestapi.LayerDir, guestapi.SpoolDir, guestapi.RootDir,
	} {
		if err := image.Mkdir(dir, 0o755); err != nil {
			return err
		}
	}
	f, err := image.Create(guestapi.Program)
	if err != nil {
		return err
	}
	_, err = f.Write(program)
	return errors.Join(err, f.Chmod(0o755), f.Close(), image.Close())
}
