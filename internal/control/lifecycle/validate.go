package lifecycle

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/netpolicy"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/snapshot"
)

// Validate finds everything that is wrong with a request, and creates nothing.
func (s *Service) Validate(ctx context.Context, caller *apikey.Key, req Request) error {
	if err := caller.Require(apikey.Manage); err != nil {
		return err
	}
	_, err := s.completeRecord(ctx, caller, req.newRecord(ctx, caller), &req)
	return err
}

// completeRecord fills in the settings of a new record that must be looked up, and validates the whole record.
// It returns the snapshot that the sandbox starts from, or nil for a template.
func (s *Service) completeRecord(
	ctx context.Context, caller *apikey.Key, box *sandbox.Sandbox, req *Request,
) (from *sandbox.Snapshot, err error) {
	if req.Agent != nil {
		if err := s.Harnesses.ApplyDefaults(ctx, box.Team, req); err != nil {
			return nil, err
		}
		box.Agent = req.Agent
	}
	box.Enforcement = s.Fleet.Enforcement()

	if req.From != "" {
		from, err = s.inheritFromSnapshot(ctx, box, req)
	} else {
		err = s.inheritFromTemplate(ctx, box, req)
	}
	if err != nil {
		return nil, err
	}
	if err := addRepository(box, req); err != nil {
		return nil, err
	}
	if box.Isolation, err = s.chooseIsolation(ctx, caller, req.Isolation, from); err != nil {
		return nil, err
	}
	if err := s.resolveVolumes(ctx, box); err != nil {
		return nil, err
	}

	if from != nil && !req.FilesOnly {
		if err := checkMemoryFits(from, box); err != nil {
			return nil, err
		}
	}
	if err := box.Validate(); err != nil {
		return nil, err
	}
	if err := box.Resources.Validate(s.Fleet.MaxResources()); err != nil {
		return nil, err
	}
	if err := s.Planner.Apply(ctx, caller, box, req.Network); err != nil {
		return nil, err
	}
	return from, nil
}

func (s *Service) inheritFromTemplate(ctx context.Context, box *sandbox.Sandbox, req *Request) error {
	if req.FilesOnly {
		return errdefs.New(errdefs.Invalid, "files_only is for a start from a snapshot").
			WithHint("name the snapshot with --from")
	}
	template, err := s.Templates.Describe(ctx, box.Team, cmp.Or(req.Template, image.Default))
	if err != nil {
		return err
	}
	box.Template = template.Name
	box.Image = template.Image // empty if the template has not been built yet
	box.Resources = req.Resources.WithDefaults(template.Resources.ClampTo(s.Fleet.MaxResources()))
	return nil
}

// inheritFromSnapshot gives a new record the template, resources and variables of a snapshot. The new sandbox gets
// none of the rules or secrets that the snapshot's sandbox had.
func (s *Service) inheritFromSnapshot(
	ctx context.Context, box *sandbox.Sandbox, req *Request,
) (*sandbox.Snapshot, error) {
	snap, err := s.Snapshots.Find(ctx, box.Team, req.From)
	if err != nil {
		return nil, err
	}
	otherTemplate := req.Template != "" && req.Template != snap.Template
	if otherTemplate || req.Git != "" || req.Ref != "" {
		return nil, errdefs.New(errdefs.Invalid, "a snapshot has its own template and files").
			WithHint("leave out the template and the repository")
	}
	box.Template = snap.Template
	box.Image = snap.Image
	box.Resources = req.Resources.WithDefaults(snap.Resources)
	box.History = sandbox.History{Lineage: snap.Lineage, Parent: snap.Sandbox, Origin: snap.ID, Head: snap.ID}

	err = s.Snapshots.ReadOne(ctx, snap, func(_ context.Context, stored *snapshot.Stored) error {
		box.Manifest = stored.GetTemplate()
		box.Env = map[string]string{}
		maps.Copy(box.Env, stored.GetEnv())
		maps.Copy(box.Env, req.Env)
		return nil
	})
	return snap, err
}

// addRepository notes the repository to clone, and allows the requests that the clone needs.
func addRepository(box *sandbox.Sandbox, req *Request) error {
	if req.Git == "" && req.Ref == "" {
		return nil
	}
	repository, rules, err := sandbox.ParseRepository(req.Git, req.Ref)
	if err != nil {
		return err
	}
	box.Git = repository
	req.Network.Allow = slices.Concat(req.Network.Allow, netpolicy.Strings(rules))
	return nil
}

func (s *Service) resolveVolumes(ctx context.Context, box *sandbox.Sandbox) error {
	if len(box.Mounts) == 0 {
		return nil
	}
	if err := s.Volumes.Resolve(ctx, box); err != nil {
		return err
	}
	return s.Fleet.CheckVolumes(box.Isolation)
}
