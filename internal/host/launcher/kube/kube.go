// Package kube is the launcher that runs each runner in a Kubernetes pod. It runs in the server.
//
// The Helm chart defines a PodTemplate for each kind of sandbox. The launcher adds a pod's resources, its TLS identity,
// and read-only mounts of the "parts" that the pod needs: gVisor, the guest agent, the runner and the template's image.
//
// Package pod is PID 1 of each sandbox's pod. Packages node, devices and seccomp run in a DaemonSet: node caches the
// parts, devices offers /dev/fuse and /dev/kvm, and seccomp installs the pods' profile.
package kube

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"
	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/local"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

// The labels of pods. The chart uses the same names.
const (
	labelInstallation = "paddock.run/installation"
	labelRole         = "paddock.run/role"
	labelReplica      = "paddock.run/replica"
	labelTrial        = "paddock.run/trial"
)

// The values of labelRole.
const (
	roleSandbox = "sandbox"
	roleNode    = "node"
)

// annotationBackend is the annotation by which a PodTemplate names its isolation backend.
const annotationBackend = "paddock.run/wall"

// The kinds of PodTemplate. A template's name is the installation's name, a hyphen and the kind.
const (
	kindGVisor  = string(sandbox.GVisor)
	kindMicroVM = string(sandbox.MicroVM)
	kindGPU     = "gpu"
)

const (
	// trialPrefix begins the replica label of the pods of a trial. See Options.Trial.
	trialPrefix = "trial-"
	// trialGrace is how long the installation ignores a trial's pod. After that the pod counts as an orphan.
	trialGrace = time.Hour
)

// Settings are the operator's choices for a cluster.
type Settings struct {
	// Installation has the form NAMESPACE/NAME. Pods are created in the namespace, and the names of their templates
	// begin with the name.
	Installation string
	// CPUShare and MemoryShare are a pod's requests, as fractions of its sandbox's limits.
	CPUShare, MemoryShare float64
	// MaxCPUs and MaxMemory are the largest limits that a sandbox may have.
	MaxCPUs   float64
	MaxMemory int64
	// FenceTimeout is how long a sandbox keeps its network without hearing from the server.
	FenceTimeout time.Duration
}

// Options configure a Launcher.
type Options struct {
	Settings

	// Replica is the ID of this replica, which labels the pods that it launches.
	Replica string
	// Trial is for a temporary server, such as the self-test's, that runs next to the real installation. A trial's
	// launcher only sees its own pods, and the installation leaves those pods alone.
	Trial bool
	// Authority issues the TLS identities of the server, the pods and the nodes' caches.
	Authority *mtls.Authority
	// StartTimeout bounds each wait of a launch: for the scheduler, for the node's cache and for the container.
	StartTimeout time.Duration
	// Host provides the server's copies of the parts that nodes are sent. It launches nothing.
	Host *local.Launcher
	// Dir is the directory of Host, which has the server's copies of captures and volumes.
	Dir string
}

// Launcher implements launcher.Remote.
type Launcher struct {
	// OnNoRoom, if set, is called every second for each runner that a request is waiting for and that does not fit in
	// the cluster. The server can then make room, for example by removing a warm runner.
	OnNoRoom func()

	options Options
	// installation is the NAME of Settings.Installation.
	installation string
	api          *apiClient
	// templates has the chart's templates by kind. A kind that is not enabled has nil.
	templates map[string]*core.PodTemplate
	tracker   tracker

	identity *mtls.Identity
	// podClient calls PID 1 of a sandbox's pod, and nodeClient calls a node's cache.
	podClient  *http.Client
	nodeClient *http.Client
	// uploads merges concurrent uploads of the same part to the same node.
	uploads singleflight.Group
}

// Open returns a launcher that watches the installation's pods until ctx is canceled.
func Open(ctx context.Context, options Options) (*Launcher, error) {
	namespace, installation, _ := strings.Cut(options.Installation, "/")
	identity, err := options.Authority.Identity(mtls.Control)
	if err != nil {
		return nil, fmt.Errorf("issue the server's certificate: %w", err)
	}
	api, err := newAPIClient(namespace)
	if err != nil {
		return nil, err
	}

	l := &Launcher{options: options, installation: installation, api: api, identity: identity}
	l.podClient = mtls.NewHTTPClient(l.dialPod)
	l.nodeClient = mtls.NewHTTPClient(l.dialNode)
	if err := l.loadTemplates(ctx); err != nil {
		return nil, err
	}
	if err := l.createNodeIdentity(ctx); err != nil {
		return nil, err
	}
	if err := api.watchPods(ctx, l.selector(), l.tracker.observe); err != nil {
		return nil, err
	}

	// A deleted pod must be remembered until well after its deadline has passed.
	go l.tracker.pruneLoop(ctx, 2*options.FenceTimeout+time.Minute)
	return l, nil
}

// selector returns the label selector of all the installation's pods.
func (l *Launcher) selector() string { return labelInstallation + "=" + l.installation }

func (l *Launcher) loadTemplates(ctx context.Context) error {
	l.templates = map[string]*core.PodTemplate{}
	for _, kind := range []string{kindGVisor, kindMicroVM, kindGPU} {
		template, err := l.api.getPodTemplate(ctx, l.installation+"-"+kind)
		if err != nil {
			return err
		}
		l.templates[kind] = template
	}

	if l.templates[kindGVisor] == nil {
		return fmt.Errorf("the namespace %s has no PodTemplate %s-gvisor; install Paddock with its Helm chart",
			l.api.namespace, l.installation)
	}
	return nil
}

func (l *Launcher) templateFor(spec launcher.Spec) (*core.PodTemplate, error) {
	kind := string(spec.Isolation)
	code := errdefs.IsolationUnavailable
	if spec.NeedsGPUDevice() {
		kind = kindGPU
		code = errdefs.GPUUnavailable
	}

	template := l.templates[kind]
	if template == nil {
		return nil, errdefs.New(code, "this cluster has no nodes for %s sandboxes", kind).
			WithHint("the operator can enable them in the chart's values")
	}
	return template, nil
}

// MaxResources implements launcher.Launcher.
func (l *Launcher) MaxResources() sandbox.Resources {
	return sandbox.Resources{
		CPUs:      l.options.MaxCPUs,
		Memory:    l.options.MaxMemory,
		Disk:      sandbox.MaxDisk,
		Processes: sandbox.MaxProcesses,
	}
}

// Enforcement implements launcher.Launcher. Kubernetes has no limit on processes for an individual pod.
func (l *Launcher) Enforcement() sandbox.Enforcement {
	return sandbox.Enforcement{
		CPU:       sandbox.Pod,
		Memory:    sandbox.Pod,
		Processes: sandbox.Polling,
		Disk:      sandbox.FileSystem,
		Output:    sandbox.FileSystem,
	}
}

// Admit implements launcher.Launcher, and admits everything. Only the scheduler knows whether there is room, and a
// pending pod is what makes an autoscaler add nodes.
func (l *Launcher) Admit(context.Context, sandbox.Resources) error { return nil }

// CheckVolumes implements launcher.Launcher, and always succeeds. The scheduler finds a node that has FUSE.
func (l *Launcher) CheckVolumes(sandbox.Isolation) error { return nil }

// PrepareBackend implements launcher.Launcher. A microVM's monitor and kernel come with the image of its pod.
func (l *Launcher) PrepareBackend(ctx context.Context, isolation sandbox.Isolation) (launcher.Backend, error) {
	if isolation != sandbox.MicroVM {
		return l.options.Host.PrepareBackend(ctx, isolation)
	}

	template, err := l.templateFor(launcher.Spec{Isolation: isolation})
	if err != nil {
		return launcher.Backend{}, err
	}
	return launcher.Backend{
		Kind:        sandbox.Backend(template.Template.Annotations[annotationBackend]),
		Description: template.Template.Spec.Containers[0].Image,
	}, nil
}

// List implements launcher.Launcher.
func (l *Launcher) List(ctx context.Context) ([]string, error) {
	pods, err := l.api.listPods(ctx, l.selector())
	if err != nil {
		return nil, err
	}
	var ids []string
	for _, placement := range l.placementsOf(pods) {
		ids = append(ids, placement.ID)
	}
	return ids, nil
}

// Placements implements launcher.Remote.
func (l *Launcher) Placements() []launcher.Placement {
	return l.placementsOf(l.api.watchedPods(roleSandbox))
}

func (l *Launcher) placementsOf(pods []*core.Pod) []launcher.Placement {
	var placements []launcher.Placement
	for _, p := range pods {
		if p.Labels[labelRole] == roleSandbox && !l.isRemoved(p) && l.isResponsibleFor(p) {
			placements = append(placements, launcher.Placement{ID: p.Name, Replica: p.Labels[labelReplica]})
		}
	}
	return placements
}

// isResponsibleFor reports whether this launcher may list a pod, and so whether the server may remove it as an orphan.
func (l *Launcher) isResponsibleFor(p *core.Pod) bool {
	replica := p.Labels[labelReplica]
	if replica == l.replicaLabel() {
		return true
	}
	if l.options.Trial {
		return false
	}
	return !strings.HasPrefix(replica, trialPrefix) || time.Since(p.CreationTimestamp.Time) >= trialGrace
}

// replicaLabel returns the value of labelReplica for the pods that this launcher creates.
func (l *Launcher) replicaLabel() string {
	if l.options.Trial {
		return trialPrefix + l.options.Replica
	}
	return l.options.Replica
}
