package templates

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"

	"github.com/paddock-run/paddock/internal/control/idempotency"
	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// draft is the name and the resources of a build whose source comes in a later request, as it does in E2B's protocol.
// It is kept as an upload. Its JSON is a stored format: never rename a key.
type draft struct {
	Name   string   `json:"name,omitempty"`
	Tags   []string `json:"tags,omitempty"`
	CPUs   float64  `json:"cpus,omitempty"`
	Memory int64    `json:"memory,omitempty"`
	Disk   int64    `json:"disk,omitempty"`
}

func draftUploadID(buildID string) string { return ids.Derive(ids.Upload, buildID) }

// SaveDraft validates and keeps a request's name, tags, CPUs, memory and disk, for as long as an upload is kept. It
// returns the ID that the build will have.
func (s *Service) SaveDraft(ctx context.Context, caller *apikey.Key, req *paddock.BuildRequest) (string, error) {
	if _, _, err := image.ParseNameAndTags(req.Name, req.Tags); err != nil {
		return "", err
	}
	if err := validateSettings(req.TemplateSettings, s.Builder.Fleet.MaxResources()); err != nil {
		return "", err
	}
	encoded, err := json.Marshal(draft{
		Name:   req.Name,
		Tags:   req.Tags,
		CPUs:   req.CPUs,
		Memory: int64(req.Memory),
		Disk:   int64(req.Disk),
	})
	if err != nil {
		return "", fmt.Errorf("encode the draft: %w", err)
	}

	id := idempotency.ID(ctx, ids.Build)
	return id, s.UploadAs(ctx, caller, draftUploadID(id), bytes.NewReader(encoded), -1)
}

// LoadDraft returns a request with what SaveDraft has kept. The caller adds the source, and passes it to StartDraft.
func (s *Service) LoadDraft(ctx context.Context, caller *apikey.Key, id string) (*paddock.BuildRequest, error) {
	if err := caller.Require(apikey.Read); err != nil {
		return nil, err
	}
	var saved draft
	err := s.readUpload(ctx, caller.Team, draftUploadID(id), func(r io.Reader) error {
		if err := json.NewDecoder(r).Decode(&saved); err != nil {
			return fmt.Errorf("decode the draft: %w", err)
		}
		return nil
	})
	if errdefs.Is(err, errdefs.NotFound) {
		return nil, errdefs.New(errdefs.NotFound, "there is no build %.80q", id).WithHint("request a new build")
	}
	if err != nil {
		return nil, err
	}

	req := &paddock.BuildRequest{Name: saved.Name, Tags: saved.Tags}
	req.CPUs = saved.CPUs
	req.Memory = paddock.Size(saved.Memory)
	req.Disk = paddock.Size(saved.Disk)
	return req, nil
}
