package templates

import (
	"context"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/oci"
	"github.com/paddock-run/paddock/internal/storage/image/unpack"
)

// pull always asks the registry, so a team that has lost its login loses the image too. It keeps the layers' download for the team.
func (j *job) pull(ctx context.Context, name string) (*image.Manifest, error) {
	s := j.service
	logins := map[string]oci.Login{}
	for host, login := range j.req.Registries {
		logins[host] = oci.Login{Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken, RegistryToken: login.RegistryToken}
	}
	image, err := oci.Pull(ctx, name, logins, fetcher{job: j, pulls: true})
	if err != nil {
		return nil, err
	}
	fmt.Fprintln(j.Log, "It is", image.Digest)
	key := pullKey(j.Team, image.Digest)
	m, _ := s.Builder.Images.Load(key)
	if m == nil {
		if m, err = s.convert(image, j.Log); err != nil {
			return nil, err
		}
	}
	return m, s.Builder.Images.Save(key, m)
}

// load reads an uploaded image.
func (s *Service) load(ctx context.Context, team, upload string, log io.Writer) (*image.Manifest, error) {
	files, err := unpack.New(s.Builder.Images.Dir, s.Builder.MaxSize)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	files.KeepReserve(s.Builder.Snapshots.Chunks.Reserve)
	if err := s.unpackUpload(ctx, files, team, upload); err != nil {
		return nil, err
	}
	image, err := oci.Open(files)
	if err != nil {
		return nil, err
	}
	return s.convert(image, log)
}

func (s *Service) convert(image *oci.Image, log io.Writer) (m *image.Manifest, err error) {
	if m, err = image.Manifest(); err == nil {
		m.Image, err = s.Builder.Unpack(func(tree *unpack.Tree) error { return image.Unpack(tree, log) })
	}
	return m, err
}
