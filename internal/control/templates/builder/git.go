package builder

import (
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/storage/image"
	"github.com/paddock-run/paddock/internal/storage/image/dockerfile"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// A repository is cloned in a sandbox of the base template, so the stage itself needs no Git, and the clone goes
// through the gateway as a RUN would.

const cloneDir = "/repository"

// cloneScript fetches one commit. Some servers do not hand out a commit by its ID, and then it fetches everything.
const cloneScript = `set -e
git init --quiet --initial-branch=main ` + cloneDir + `
cd ` + cloneDir + `
git remote add origin "$URL"
if git fetch --quiet --depth=1 --no-tags origin -- "${REF:-HEAD}"; then
	wanted=$(git rev-parse FETCH_HEAD)
else
	[ "$IS_COMMIT" = true ] || exit 1
	git fetch --quiet --tags origin
	wanted=$REF
fi
git checkout --quiet --detach "$wanted"
case " $wanted $(git rev-parse HEAD)" in
*" $CHECKSUM"*) ;;
*) echo "the commit is $(git rev-parse HEAD), and not that of --checksum" >&2 && exit 1 ;;
esac
[ "$SUBMODULES" = false ] || git submodule --quiet update --init --recursive --depth=1
git remote set-url origin "$PUBLIC_URL"
[ "$KEEP_GIT_DIR" = true ] || find . -name .git -prune -exec rm -rf {} +`

var commitID = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// clone returns a source with the files of a repository.
func (b *build) clone(ctx context.Context, c copyInstruction, repository *dockerfile.GitSource) (source, error) {
	req, err := cloneRequest(c, repository)
	if err != nil {
		return source{}, err
	}
	base, err := b.job.Resolve(ctx, image.Default)
	if err != nil {
		return source{}, err
	}
	s := b.newStage(base)
	defer s.stopSandbox(ctx)

	// A branch or a tag can move, so only this build may reuse its clone. The copy is still cached by its files.
	inputs := []any{"clone", req.GetEnv()}
	if !commitID.MatchString(repository.Ref) {
		inputs = append(inputs, b.job.ID)
	}
	err = s.runStep(ctx, inputs, func(box *Sandbox) error {
		if err := s.configureNetwork(ctx, box, req, false); err != nil {
			return err
		}
		return box.Run(ctx, req, b.job.Log, b.job.Log)
	})
	if err != nil {
		return source{}, err
	}
	return source{stage: s, pattern: path.Join(cloneDir, path.Join("/", repository.SubDir))}, nil
}

func cloneRequest(c copyInstruction, repository *dockerfile.GitSource) (*guestpb.StartRequest, error) {
	public, err := url.Parse(repository.Remote)
	if err != nil {
		return nil, fmt.Errorf("read the repository's URL: %w", err)
	}
	public.User = nil

	checksum := repository.Checksum
	if c.checksum != "" && checksum != "" && c.checksum != checksum {
		return nil, errdefs.New(errdefs.Invalid, "--checksum differs from the checksum in the URL").
			WithHint("give only one of them")
	}
	if c.checksum != "" {
		checksum = c.checksum
	}
	keepGitDir := isSet(c.keepGitDir) || isSet(repository.KeepGitDir)
	submodules := repository.Submodules == nil || *repository.Submodules

	return &guestpb.StartRequest{
		Argv: []string{"/bin/sh", "-c", cloneScript},
		User: "root",
		Cwd:  "/",
		Env: map[string]string{
			"GIT_TERMINAL_PROMPT": "0",
			"URL":                 repository.Remote,
			"PUBLIC_URL":          public.String(),
			"REF":                 repository.Ref,
			"IS_COMMIT":           strconv.FormatBool(commitID.MatchString(repository.Ref)),
			"CHECKSUM":            checksum,
			"SUBMODULES":          strconv.FormatBool(submodules),
			"KEEP_GIT_DIR":        strconv.FormatBool(keepGitDir),
		},
	}, nil
}

func isSet(option *bool) bool { return option != nil && *option }
