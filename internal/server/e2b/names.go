package e2b

import (
	"cmp"
	"context"
	"encoding/base32"
	"encoding/hex"
	"fmt"
	"regexp"
	"strings"

	"github.com/paddock-run/paddock/internal/model/apikey"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// defaultTag is E2B's tag of a name that has none.
const defaultTag = "default"

// standIns are our templates for E2B's, and for its images. A team's own template, or the operator's alias, comes first.
var standIns = map[string]string{
	"code-interpreter-v1": "code", "e2bdev/code-interpreter": "code", "e2bdev/base": image.Default,
}

// swapTag translates a tag either way. To E2B, latest is a tag like any other, so it has the name that default has left free.
func swapTag(tag string) string {
	return cmp.Or(map[string]string{defaultTag: image.Latest, image.Latest: defaultTag}[tag], tag)
}

// split reads [TEAM/]NAME[:TAG]. The team is that of another service, and a key sees only its own.
func split(text string) (name, tag string) {
	name, tag, _ = strings.Cut(text, ":")
	return name[strings.LastIndex(name, "/")+1:], cmp.Or(tag, defaultTag)
}

func nameOf(text string) string {
	name, _ := split(text)
	return name
}

// reference returns our name for a template. Its tag may be a build's ID.
func (s *server) reference(ctx context.Context, key *apikey.Key, text string) (string, error) {
	name, tag := split(text)
	ref := name + ":" + swapTag(tag)
	if id := buildOf(tag); id != "" {
		if build, err := s.Templates.GetBuild(ctx, key, id, false); err == nil && build.Digest != "" {
			ref = name + "@" + build.Digest
		}
	}
	_, err := s.Templates.Get(ctx, key, ref)
	if errdefs.Is(err, errdefs.TemplateNotFound) && standIns[name] != "" && tag == defaultTag {
		return standIns[name], nil
	}
	return ref, err
}

// source finds what a sandbox is to start from, since to E2B a snapshot is a template.
func (s *server) source(ctx context.Context, key *apikey.Key, text string) (template, snapshot string, err error) {
	ref, err := s.reference(ctx, key, text)
	if name, tag := split(text); errdefs.Is(err, errdefs.TemplateNotFound) && tag == defaultTag {
		if snap, err := s.Snapshots.Get(ctx, key, name); !errdefs.Is(err, errdefs.SnapshotNotFound) {
			if err != nil {
				return "", "", err
			}
			return "", snap.ID, nil
		}
	}
	return ref, "", err
}

// Clients insist that a build's ID is a UUID. One holds the 18 characters of ours with room to spare.
var (
	idDigits    = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)
	uuidPattern = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)
)

func uuidOf(build string) string {
	raw, _ := idDigits.DecodeString(strings.TrimPrefix(build, string(ids.Build)) + "aaaaaaaa")
	return fmt.Sprintf("%x-%x-%x-%x-%x", raw[:4], raw[4:6], raw[6:8], raw[8:10], raw[10:16])
}

// buildOf is empty for what uuidOf has not made.
func buildOf(uuid string) string {
	if !uuidPattern.MatchString(uuid) {
		return ""
	}
	raw, _ := hex.DecodeString(strings.ReplaceAll(uuid, "-", ""))
	if id := string(ids.Build) + idDigits.EncodeToString(raw)[:18]; ids.Valid(id) && uuidOf(id) == uuid {
		return id
	}
	return ""
}
