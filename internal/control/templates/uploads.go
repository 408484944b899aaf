package templates

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-run/paddock/internal/chunk"
	"github.com/paddock-run/paddock/internal/control/builder"
	"github.com/paddock-run/paddock/internal/control/once"
	"github.com/paddock-run/paddock/internal/fault"
	"github.com/paddock-run/paddock/internal/ident"
	"github.com/paddock-run/paddock/internal/keys"
	"github.com/paddock-run/paddock/internal/sandbox"
	"github.com/paddock-run/paddock/internal/template"
	"github.com/paddock-run/paddock/internal/template/unpack"
)

func (s *Service) uploadDir() string { return filepath.Join(s.Builder.Images.Dir, "uploads") }

// Upload keeps an archive for one build, which removes it. length is -1 if it is not known.
func (s *Service) Upload(ctx context.Context, caller *keys.Key, body io.Reader, length int64) (string, error) {
	id := once.ID(ctx, ident.Upload)
	return id, s.UploadAs(ctx, caller, id, body, length)
}

// Renew reports whether the team has an upload, and keeps that for as long as a new one.
func (s *Service) Renew(caller *keys.Key, id string) (bool, error) {
	if err := caller.Require(keys.Manage); err != nil {
		return false, err
	}
	path, _ := s.upload(caller.Team, id)
	return os.Chtimes(path, time.Time{}, time.Now()) == nil, nil
}

// UploadAs is Upload under an ID that the caller has chosen, in place of any that has it.
func (s *Service) UploadAs(ctx context.Context, caller *keys.Key, id string, body io.Reader, length int64) error {
	limit := s.Builder.MaxSize
	tooLarge := fault.New(fault.TooLarge, "the upload is over the limit of %s", sandbox.Bytes(limit)).Next("leave large files out with .dockerignore")
	if err := caller.Require(keys.Manage); err != nil {
		return err
	} else if length > limit {
		return tooLarge
	} else if err := s.Builder.Fleet.Admit(ctx, builder.Shape); err != nil {
		return err
	}
	return template.Publish(s.uploadDir(), func(f *os.File) (string, error) {
		n, err := io.Copy(f, io.LimitReader(body, limit+1))
		switch {
		case n > limit:
			err = tooLarge
		case fault.OutOfSpace(err):
			err = chunk.Blame(ctx, err)
		case err != nil:
			err = fault.New(fault.Invalid, "the upload did not arrive whole: %v", err).Next("send it again")
		}
		return filepath.Join(s.uploadDir(), caller.Team+id), err
	})
}

// upload returns the path of one.
func (s *Service) upload(team, id string) (string, error) {
	path := filepath.Join(s.uploadDir(), team+filepath.Base(id))
	if _, err := os.Stat(path); err != nil || !ident.Valid(id) {
		return "", fault.New(fault.NotFound, "there is no upload %.80q", id).Next("upload it again: each serves one build")
	}
	return path, nil
}

func (s *Service) unpackUpload(tree *unpack.Tree, team, id string) error {
	path, err := s.upload(team, id)
	if err != nil {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return tree.Add(f, false)
}

// sweepUploads removes those that no build has come for.
func (s *Service) sweepUploads() {
	files, _ := os.ReadDir(s.uploadDir())
	for _, file := range files {
		if info, err := file.Info(); err == nil && time.Since(info.ModTime()) > builder.Timeout+time.Hour {
			_ = os.Remove(filepath.Join(s.uploadDir(), file.Name()))
		}
	}
}
