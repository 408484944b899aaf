package builder

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// A secret mount has the placeholder of a secret that the build was granted. The gateway swaps that for the value in
// each request, so the value never enters the build.

// stepSecrets is what a RUN gets from its secret mounts. Placeholders differ between builds, and so stay out of the
// cache key.
type stepSecrets struct {
	files []mount
	env   map[string]string
}

func (s *stage) secretsOf(ctx context.Context, c *instructions.RunCommand) (stepSecrets, error) {
	secrets := stepSecrets{env: map[string]string{}}
	for _, parsed := range instructions.GetMounts(c) {
		if parsed.Type != instructions.MountTypeSecret {
			continue
		}
		if err := s.addSecret(ctx, parsed, &secrets); err != nil {
			return stepSecrets{}, err
		}
	}
	return secrets, nil
}

func (s *stage) addSecret(ctx context.Context, parsed *instructions.Mount, secrets *stepSecrets) error {
	id := cmp.Or(parsed.Source, parsed.CacheID, path.Base(parsed.Target))
	name := secretName(id)
	placeholder := cmp.Or(s.build.job.Placeholders[id], s.build.job.Placeholders[name])
	if placeholder == "" && parsed.Required {
		return errdefs.New(errdefs.Invalid, "the step requires the secret %.80q, which the build was not granted", id).
			WithHint("store it with `paddock secret set %[1]s --scope HOST`, and build with --secret %[1]s", name)
	}
	if placeholder == "" {
		fmt.Fprintf(s.build.job.Log, "The secret %.80q is left out: the build has no --secret %.80s\n", id, name)
		return nil
	}

	if parsed.Env != nil {
		secrets.env[cmp.Or(*parsed.Env, id)] = placeholder
		if parsed.Target == "" {
			return nil
		}
	}
	target, err := s.absolute(ctx, cmp.Or(parsed.Target, "/run/secrets/"+path.Base(id)))
	if err != nil {
		return err
	}
	file, err := s.build.fileSource("secret", 0o400, strings.NewReader(placeholder))
	if err != nil {
		return err
	}
	secrets.files = append(secrets.files, mount{
		Path:     target,
		ReadOnly: true,
		Mode:     toUint32(parsed.Mode),
		UID:      toUint32(parsed.UID),
		GID:      toUint32(parsed.GID),
		Content:  "the secret " + name,
		source:   &file,
	})
	return nil
}

// secretName returns the name of the secret for a mount's ID, such as NPM_TOKEN for npm-token.
func secretName(id string) string {
	return strings.ToUpper(strings.NewReplacer("-", "_", ".", "_").Replace(id))
}
