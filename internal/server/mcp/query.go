package mcp

import (
	"errors"
	"flag"
	"maps"
	"net/url"
	"slices"
	"strings"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// settings are what the person has put in the URL.
type settings struct {
	paddock.CreateRequest

	// session takes the place of the protocol's, which its newest revision does not have.
	session string
}

// lists are the parameters that may be repeated.
var lists = []string{"allow", "deny", "secret", "env", "label", "volume"}

// parameters are named as the flags of `paddock create` are, with underscores.
func (s *settings) parameters() *flag.FlagSet {
	set := &flag.FlagSet{}
	for name, field := range map[string]*string{
		"name": &s.Name, "session": &s.session, "template": &s.Template, "from": &s.From,
		"isolation": &s.Isolation, "on_expire": &s.OnExpire, "git": &s.Git, "ref": &s.Ref,
	} {
		set.StringVar(field, name, "", "")
	}
	for name, field := range map[string]*int{"processes": &s.Processes, "max_background": &s.MaxBackground, "max_connections": &s.MaxConnections, "max_names": &s.MaxNames} {
		set.IntVar(field, name, 0, "")
	}
	for name, field := range map[string]*paddock.Size{"memory": &s.Memory, "disk": &s.Disk, "max_bandwidth": &s.MaxBandwidth} {
		set.Func(name, "", func(text string) error { return field.UnmarshalText([]byte(text)) })
	}
	for name, field := range map[string]*[]string{"allow": &s.Allow, "deny": &s.Deny, "secret": &s.Secrets} {
		set.Func(name, "", func(value string) error {
			*field = append(*field, value)
			return nil
		})
	}
	s.Env = map[string]string{}
	s.Labels = map[string]string{}
	for name, field := range map[string]map[string]string{"env": s.Env, "label": s.Labels} {
		set.Func(name, "", func(pair string) error {
			key, value, ok := strings.Cut(pair, "=")
			field[key] = value
			if !ok {
				return errors.New("it is not KEY=VALUE")
			}
			return nil
		})
	}
	set.Float64Var(&s.CPUs, "cpus", 0, "")
	set.BoolVar(&s.Ephemeral, "ephemeral", false, "")
	set.BoolVar(&s.FilesOnly, "files_only", false, "")
	set.Func("ttl", "", func(text string) error { return s.TTL.UnmarshalText([]byte(text)) })
	set.Func("idle", "", func(text string) error {
		s.Idle = new(paddock.Duration)
		return s.Idle.UnmarshalText([]byte(text))
	})
	set.Func("volume", "", func(text string) error {
		rest, readOnly := strings.CutSuffix(text, ":ro")
		volume, path, _ := strings.Cut(rest, ":")
		s.Volumes = append(s.Volumes, paddock.Mount{Volume: volume, Path: path, ReadOnly: readOnly})
		if path == "" || strings.Contains(path, ":") {
			return errors.New("it is not NAME:/PATH or NAME:/PATH:ro")
		}
		return nil
	})
	return set
}

func parseQuery(query url.Values) (*settings, error) {
	s := &settings{}
	set := s.parameters()
	for _, name := range slices.Sorted(maps.Keys(query)) {
		if set.Lookup(name) == nil {
			var known []string
			set.VisitAll(func(f *flag.Flag) { known = append(known, f.Name) })
			return nil, errdefs.New(errdefs.Invalid, "the URL has an unknown parameter %.80q", name).WithHint("choose from: %s", strings.Join(known, ", "))
		} else if len(query[name]) > 1 && !slices.Contains(lists, name) {
			return nil, errdefs.New(errdefs.Invalid, "the URL has %s more than once", name).WithHint("keep one")
		}
		for _, value := range query[name] {
			// An empty name or session, as from a variable that is not set, would lose or share a sandbox.
			if value == "" {
				return nil, errdefs.New(errdefs.Invalid, "the URL's %s is empty", name).WithHint("give it a value, or leave it out")
			} else if err := set.Set(name, value); err != nil {
				return nil, errdefs.New(errdefs.Invalid, "the URL's %s cannot be %.80q: %v", name, value, err).WithHint("write it as for `paddock create`")
			}
		}
	}
	if s.Name != "" && s.session != "" {
		return nil, errdefs.New(errdefs.Invalid, "the URL has both a name and a session").WithHint("keep one")
	}
	return s, nil
}
