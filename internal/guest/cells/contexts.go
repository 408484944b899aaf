package cells

import (
	"cmp"
	"context"
	"slices"

	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/ids"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

func (s *Service) all() []*session {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.sessions)
}

// named is called with the lock held.
func (s *Service) named(ref string) *session {
	for _, c := range s.sessions {
		if ref != "" && (c.spec.GetId() == ref || c.spec.GetName() == ref) {
			return c
		}
	}
	return nil
}

func errNoContext(ref string) error {
	return errdefs.New(errdefs.ContextNotFound, "the sandbox has no context %q", ref).WithHint("list them with `paddock context ls`")
}

func (s *Service) session(ref string) (*session, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if c := s.named(ref); c != nil {
		return c, nil
	}
	return nil, errNoContext(ref)
}

// open is called with the lock held.
func (s *Service) open(req *guestpb.ContextRequest) (c *session, fresh bool, err error) {
	c = cmp.Or(s.named(req.GetId()), s.named(req.GetName()))
	switch {
	case c != nil && req.GetLanguage() != "" && req.GetLanguage() != c.spec.GetLanguage():
		return nil, false, errdefs.New(errdefs.Conflict, "the context %q runs %s, and not %s", req.GetName(), c.spec.GetLanguage(), req.GetLanguage()).
			WithHint("leave out the language, or name another context")
	case c != nil:
		return c, false, nil
	case ids.Valid(req.GetName()):
		return nil, false, errNoContext(req.GetName())
	case len(s.sessions) >= guestapi.MaxContexts:
		return nil, false, errdefs.New(errdefs.LimitReached, "the sandbox already has %d contexts, which is its limit", len(s.sessions)).
			WithHint("remove one with `paddock context rm`")
	}
	if c, err = newSession(s, req); err == nil {
		s.sessions = append(s.sessions, c)
	}
	return c, true, err
}

func (s *Service) drop(c *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sessions = slices.DeleteFunc(s.sessions, func(other *session) bool { return other == c })
}

// Open returns when the context's kernel is ready.
func (s *Service) Open(ctx context.Context, req *guestpb.ContextRequest) (*guestpb.Context, error) {
	s.mu.Lock()
	c, fresh, err := s.open(req)
	s.mu.Unlock()
	if err == nil && fresh {
		err = c.prepare(ctx)
	}
	if err != nil {
		return nil, err
	}
	return c.describe(), nil
}

// Contexts lists them, oldest first.
func (s *Service) Contexts(context.Context, *emptypb.Empty) (*guestpb.ContextList, error) {
	var list guestpb.ContextList
	for _, c := range s.all() {
		list.Contexts = append(list.Contexts, c.describe())
	}
	return &list, nil
}

// Restart ends a context's cells and processes, and gives it a new kernel.
func (s *Service) Restart(ctx context.Context, req *guestpb.Reference) (*guestpb.Context, error) {
	c, err := s.session(req.GetId())
	if err != nil {
		return nil, err
	}
	c.reset(false)
	if err := c.prepare(ctx); err != nil {
		return nil, err
	}
	return c.describe(), nil
}

// Close ends a context's cells and processes, and forgets it.
func (s *Service) Close(_ context.Context, req *guestpb.Reference) (*emptypb.Empty, error) {
	c, err := s.session(req.GetId())
	if err != nil {
		return nil, err
	}
	s.drop(c)
	c.reset(true)
	return &emptypb.Empty{}, nil
}
