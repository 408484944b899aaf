package commands

import (
	"os"

	"github.com/paddock-run/paddock/internal/guest/process"
	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

// Place is who a program would run as, where, and with which variables.
type Place struct {
	User *users.User
	Cwd  string
	Env  map[string]string
}

// Resolve fills in the defaults of a request that has argv.
func (s *Service) Resolve(req *guestpb.StartRequest) (*Place, error) {
	p, err := newPlan(req, s.settings())
	if err != nil {
		return nil, err
	}
	return &Place{User: p.user, Cwd: p.cwd, Env: p.env}, nil
}

// Spawn starts argv with some descriptors, as a tree that is the caller's and not a command.
func (s *Service) Spawn(req *guestpb.StartRequest, files []*os.File) (*process.Tree, error) {
	p, err := newPlan(req, s.settings())
	if err != nil {
		return nil, err
	}
	tree, err := p.run(req.GetId(), s.table, &stdio{child: files})
	return tree, startError(err)
}

// News takes the notice that was meant for the next command.
func (s *Service) News() (news string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	news = s.news
	s.news = ""
	return news
}
