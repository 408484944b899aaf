package warmpool

import (
	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/storage/image"
)

// A spare is a runner whose isolation backend has started, and is waiting for a checkpoint. It spares a fork, a resume
// or a rewind the launch. Only a single host has spares, and only for the kinds of sandbox that it has restored lately.

const (
	sparesPerPool = 2
	maxSpares     = 4
)

// TakeSpare returns a spare that can stand in for the runner of spec, if there is one, and has the next one started.
// The caller must start or discard that runner. It has the host's present runtime, whichever spec asks for.
func (p *Pools) TakeSpare(template *image.Manifest, spec launcher.Spec) (id string, ok bool) {
	fits := spec.Isolation == sandbox.GVisor && spec.Image == template.Image && spec.GPU == "" && !spec.Volumes
	if !fits || p.spares.poolSize == 0 {
		return "", false
	}
	kind := Kind{Isolation: spec.Isolation, Resources: spec.Resources}
	id = p.spares.take(template, kind)
	p.spares.want(template, kind)
	if id == "" {
		return "", false
	}
	p.spares.fleet.Own(id) // a restore may take longer than a runner that nobody owns is left alone
	return id, true
}
