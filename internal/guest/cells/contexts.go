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

// Open returns the context with the requested ID or name. If there is none, it creates one, and waits until its kernel
// is ready.
func (s *Service) Open(ctx context.Context, req *guestpb.ContextRequest) (*guestpb.Context, error) {
	s.mu.Lock()
	cc, created, err := s.findOrCreateContextLocked(req)
	s.mu.Unlock()
	if err != nil {
		return nil, err
	}

	if created {
		if err := cc.ensureKernel(ctx); err != nil {
			return nil, err
		}
	}
	return cc.describe(), nil
}

// Contexts lists the contexts, oldest first.
func (s *Service) Contexts(context.Context, *emptypb.Empty) (*guestpb.ContextList, error) {
	var list guestpb.ContextList
	for _, cc := range s.allContexts() {
		list.Contexts = append(list.Contexts, cc.describe())
	}
	return &list, nil
}

// Restart stops a context's cells and processes, and starts a new kernel for it.
func (s *Service) Restart(ctx context.Context, req *guestpb.Reference) (*guestpb.Context, error) {
	cc, err := s.findContext(req.GetId())
	if err != nil {
		return nil, err
	}
	cc.stop(false)
	if err := cc.ensureKernel(ctx); err != nil {
		return nil, err
	}
	return cc.describe(), nil
}

// Close stops a context's cells and processes, and removes the context.
func (s *Service) Close(_ context.Context, req *guestpb.Reference) (*emptypb.Empty, error) {
	cc, err := s.findContext(req.GetId())
	if err != nil {
		return nil, err
	}
	s.removeContext(cc)
	cc.stop(true)
	return &emptypb.Empty{}, nil
}

func (s *Service) allContexts() []*codeContext {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.contexts)
}

func (s *Service) findContext(idOrName string) (*codeContext, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if cc := s.findContextLocked(idOrName); cc != nil {
		return cc, nil
	}
	return nil, errContextNotFound(idOrName)
}

// findContextLocked returns nil if there is no such context.
func (s *Service) findContextLocked(idOrName string) *codeContext {
	if idOrName == "" {
		return nil
	}
	for _, cc := range s.contexts {
		if cc.spec.GetId() == idOrName || cc.spec.GetName() == idOrName {
			return cc
		}
	}
	return nil
}

// findOrCreateContextLocked does not start a kernel for a context that it creates.
func (s *Service) findOrCreateContextLocked(req *guestpb.ContextRequest) (cc *codeContext, created bool, err error) {
	if existing := cmp.Or(s.findContextLocked(req.GetId()), s.findContextLocked(req.GetName())); existing != nil {
		language := existing.spec.GetLanguage()
		if req.GetLanguage() != "" && req.GetLanguage() != language {
			return nil, false, errdefs.New(errdefs.Conflict,
				"the context %q runs %s, not %s", req.GetName(), language, req.GetLanguage()).
				WithHint("leave out the language, or use another context")
		}
		return existing, false, nil
	}

	// A name that is an ID refers to a context that once existed, and is not a request to create a context.
	if ids.Valid(req.GetName()) {
		return nil, false, errContextNotFound(req.GetName())
	}
	if len(s.contexts) >= guestapi.MaxContexts {
		return nil, false, errdefs.New(errdefs.LimitReached,
			"the sandbox already has %d contexts, which is its limit", len(s.contexts)).
			WithHint("remove a context with `paddock context rm`")
	}
	cc, err = newCodeContext(s, req)
	if err != nil {
		return nil, false, err
	}
	s.contexts = append(s.contexts, cc)
	return cc, true, nil
}

func (s *Service) removeContext(cc *codeContext) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contexts = slices.DeleteFunc(s.contexts, func(other *codeContext) bool { return other == cc })
}

func errContextNotFound(idOrName string) error {
	return errdefs.New(errdefs.ContextNotFound, "the sandbox has no context %q", idOrName).
		WithHint("list its contexts with `paddock context ls`")
}
