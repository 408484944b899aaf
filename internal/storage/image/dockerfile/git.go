package dockerfile

import (
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/dfgitutil"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// GitSource is a source of ADD that names a Git repository.
type GitSource = dfgitutil.GitRef

// ParseGitSource reports whether a source of ADD is a Git repository, and returns its parts if so.
func ParseGitSource(source string) (repository *GitSource, isGit bool, err error) {
	repository, isGit, err = dfgitutil.ParseGitRef(source)
	switch {
	case !isGit:
		return nil, false, nil
	case err != nil:
		return nil, true, errdefs.New(errdefs.Invalid, "the repository's URL cannot be read: %.200s", err.Error()).
			WithHint("write it like https://HOST/OWNER/NAME.git#REF:DIRECTORY")
	case repository.IndistinguishableFromLocal:
		return nil, false, nil // ADD takes github.com/OWNER/NAME for a path, as Docker does.
	case !strings.HasPrefix(repository.Remote, "https://") && !strings.HasPrefix(repository.Remote, "http://"):
		return nil, true, errUnsupported("a Git URL other than HTTP or HTTPS",
			"use the repository's HTTPS URL, and grant a token with --secret if it is private")
	}
	return repository, true, nil
}
