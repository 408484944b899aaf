// Package kube runs each runner in a pod. What a pod is like is the chart's to say, in a PodTemplate for each
// kind of sandbox. The launcher adds its size, its identity and its parts of the node's cache.
package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"
	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// The labels of pods, and a template's annotation.
const (
	labelInstallation, labelRole = "paddock.run/installation", "paddock.run/role"
	labelReplica, labelTrial     = "paddock.run/replica", "paddock.run/trial"
	annotationWall               = "paddock.run/wall"
	roleSandbox, roleNode        = "sandbox", "node"
)

// gpuKind is the template of sandboxes that have one. The others are named by their isolation.
const gpuKind = "gpu"

// Settings are the operator's.
type Settings struct {
	// Installation is NAMESPACE/NAME, where the pods go and what their templates' names begin with.
	Installation string
	// CPUShare and MemoryShare are a pod's requests, as shares of its sandbox's limits.
	CPUShare, MemoryShare float64
	// MaxCPUs and MaxMemory bound a sandbox.
	MaxCPUs   float64
	MaxMemory int64
	// Lease is how long a sandbox keeps its network without a word from control.
	Lease time.Duration
}

// Options are what a launcher is made of.
type Options struct {
	Settings

	// Replica marks the pods that this launches.
	Replica string
	// Trial keeps it to those pods, so that it can run beside the installation.
	Trial        bool
	Authority    *mtls.Authority
	StartTimeout time.Duration
	// Host has control's side of the folders, and the parts that nodes are given. Dir is its own.
	Host *local.Launcher
	Dir  string
}

// Launcher implements launch.Remote.
type Launcher struct {
	// Crowded, if set, is called each second for each runner that somebody waits for, and that the cluster has no room for.
	Crowded func()

	options   Options
	name      string
	api       *api
	templates map[string]*core.PodTemplate
	identity  *mtls.Identity
	// pods and nodes call the first processes of those.
	pods, nodes *http.Client
	stocking    singleflight.Group

	mu     sync.Mutex
	traces map[string]*trace
}

// Open returns a launcher that watches its pods until ctx ends.
func Open(ctx context.Context, options Options) (l *Launcher, err error) {
	namespace, name, _ := strings.Cut(options.Installation, "/")
	l = &Launcher{options: options, name: name, templates: map[string]*core.PodTemplate{}, traces: map[string]*trace{}}
	if l.identity, err = options.Authority.Identity(mtls.Control); err != nil {
		return nil, err
	}
	l.pods, l.nodes = mtls.NewHTTPClient(l.dialPod), mtls.NewHTTPClient(l.dialNode)
	if l.api, err = connect(namespace); err != nil {
		return nil, err
	}
	for _, kind := range []string{string(sandbox.GVisor), string(sandbox.MicroVM), gpuKind} {
		if l.templates[kind], err = l.api.template(ctx, name+"-"+kind); err != nil {
			return nil, err
		}
	}
	if l.templates[string(sandbox.GVisor)] == nil {
		return nil, fmt.Errorf("the namespace %s has no PodTemplate %s-gvisor; install Paddock with its Helm chart", namespace, name)
	}
	go l.forgetTraces(ctx)
	return l, cmp.Or(l.identifyNodes(ctx), l.api.watch(ctx, labelInstallation+"="+name, l.observe))
}

// Largest implements launch.Launcher.
func (l *Launcher) Largest() sandbox.Resources {
	return sandbox.Resources{CPUs: l.options.MaxCPUs, Memory: l.options.MaxMemory, Disk: sandbox.MaxDisk, Processes: sandbox.MaxProcesses}
}

// Enforcement implements launch.Launcher. A pod has no limit of its own on processes.
func (l *Launcher) Enforcement() sandbox.Enforcement {
	return sandbox.Enforcement{CPU: sandbox.Pod, Memory: sandbox.Pod, Processes: sandbox.Polling, Disk: sandbox.FileSystem, Output: sandbox.FileSystem}
}

// Admit implements launch.Launcher. Only the scheduler knows, and a pod that waits is what makes a cluster grow.
func (l *Launcher) Admit(context.Context, sandbox.Resources) error { return nil }

// Provide implements launch.Launcher.
func (l *Launcher) Provide(ctx context.Context, isolation sandbox.Isolation) (launcher.Wall, error) {
	if isolation != sandbox.MicroVM {
		return l.options.Host.Provide(ctx, isolation)
	}
	t, err := l.templateOf(launcher.Spec{Isolation: isolation})
	if err != nil {
		return launcher.Wall{}, err
	}
	return launcher.Wall{Kind: sandbox.Backend(t.Template.Annotations[annotationWall]), Description: t.Template.Spec.Containers[0].Image}, nil
}

func (l *Launcher) templateOf(spec launcher.Spec) (*core.PodTemplate, error) {
	kind := string(spec.Isolation)
	code := errdefs.IsolationUnavailable
	if spec.GPU != "" && !strings.HasPrefix(spec.GPU, sandbox.StandIn) {
		kind = gpuKind
		code = errdefs.GPUUnavailable
	}
	if l.templates[kind] == nil {
		return nil, errdefs.New(code, "this cluster has no nodes for %s sandboxes", kind).WithHint("the operator can enable them in the chart's values")
	}
	return l.templates[kind], nil
}

// CheckVolumes implements launch.Launcher. The scheduler finds a node that has FUSE.
func (l *Launcher) CheckVolumes(sandbox.Isolation) error { return nil }

// Placed implements launch.Remote.
func (l *Launcher) Placed() []launcher.Placed { return l.placed(l.api.known()) }

// trialLasts is how long the installation leaves a trial's pods alone.
const trialLasts, trialPrefix = time.Hour, "trial-"

func (l *Launcher) replica() string {
	if l.options.Trial {
		return trialPrefix + l.options.Replica
	}
	return l.options.Replica
}

func (l *Launcher) placed(pods []*core.Pod) (all []launcher.Placed) {
	for _, p := range pods {
		replica := p.Labels[labelReplica]
		foreign := l.options.Trial || strings.HasPrefix(replica, trialPrefix) && time.Since(p.CreationTimestamp.Time) < trialLasts
		if p.Labels[labelRole] == roleSandbox && !l.wasRemoved(p) && (replica == l.replica() || !foreign) {
			all = append(all, launcher.Placed{ID: p.Name, Replica: replica})
		}
	}
	return all
}

// List implements launch.Launcher.
func (l *Launcher) List(ctx context.Context) (ids []string, err error) {
	pods, err := l.api.list(ctx, labelInstallation+"="+l.name)
	for _, p := range l.placed(pods) {
		ids = append(ids, p.ID)
	}
	return ids, err
}
