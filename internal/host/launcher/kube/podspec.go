package kube

import (
	"fmt"
	"maps"
	"math"
	"path"
	"slices"

	core "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-run/paddock/internal/host/launcher"
	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/model/sandbox"
	"github.com/paddock-run/paddock/internal/wire/mtls"
)

const (
	// cacheVolume is a template's name for the node's cache, of which a pod mounts only its parts.
	cacheVolume = "cache"
	fuse        = "paddock.run/fuse"
	// ownMemory is for the pod's first process, and leastMemory what an idle pod takes in all.
	ownMemory, leastMemory = 64 << 20, 64 << 20
)

// ownedBy has Kubernetes remove an object with its owner. kubectl also takes a pod that has one for safe to drain.
func ownedBy(kind string, owner meta.Object) []meta.OwnerReference {
	return []meta.OwnerReference{{APIVersion: "v1", Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), Controller: new(true)}}
}

func (l *Launcher) describe(t *core.PodTemplate, spec launcher.Spec, parts []part) (*core.Pod, error) {
	t = t.DeepCopy()
	p := &core.Pod{ObjectMeta: t.Template.ObjectMeta, Spec: t.Template.Spec}
	at := slices.IndexFunc(p.Spec.Volumes, func(v core.Volume) bool { return v.Name == cacheVolume && v.HostPath != nil })
	if at < 0 || p.Labels[labelInstallation] != l.name {
		return nil, fmt.Errorf("the PodTemplate %s lacks the label %s or the hostPath volume %q; install the chart again", t.Name, labelInstallation, cacheVolume)
	}
	p.Name, p.OwnerReferences, p.Labels[labelReplica] = spec.ID, ownedBy("PodTemplate", t), l.replica()
	if l.options.Trial {
		p.Labels[labelTrial] = "true"
	}
	cache := p.Spec.Volumes[at].HostPath.Path
	c := &p.Spec.Containers[0]
	p.Spec.Volumes = slices.Delete(p.Spec.Volumes, at, at+1)
	mount := func(name, at string, source core.VolumeSource) {
		p.Spec.Volumes = append(p.Spec.Volumes, core.Volume{Name: name, VolumeSource: source})
		c.VolumeMounts = append(c.VolumeMounts, core.VolumeMount{Name: name, MountPath: at, ReadOnly: true})
	}
	mount("identity", path.Dir(mtls.IdentityFile), core.VolumeSource{Secret: &core.SecretVolumeSource{SecretName: spec.ID, DefaultMode: new(int32(0o400))}})
	for i, part := range parts {
		folder := &core.HostPathVolumeSource{Path: path.Join(cache, part.name), Type: new(core.HostPathDirectoryOrCreate)}
		mount(fmt.Sprint("part-", i), path.Join(pod.PartsDir, part.name), core.VolumeSource{HostPath: folder})
	}
	limits := resources(spec.Shape.CPUs, spec.Shape.HardMemory()+ownMemory)
	maps.Copy(limits, c.Resources.Limits)
	if spec.Volumes && spec.Isolation == sandbox.GVisor {
		limits[fuse] = *resource.NewQuantity(1, resource.DecimalSI)
	}
	requests := resources(spec.Shape.CPUs*l.options.CPUShare, int64(float64(spec.Shape.Memory)*l.options.MemoryShare)+leastMemory)
	maps.Copy(requests, c.Resources.Requests)
	c.Resources.Limits = limits
	c.Resources.Requests = requests
	return p, nil
}

func resources(cpus float64, memory int64) core.ResourceList {
	return core.ResourceList{
		core.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Ceil(cpus*1000)), resource.DecimalSI),
		core.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
	}
}

// secret holds an identity for as long as its owner lasts.
func (l *Launcher) secret(name, identity string, owner []meta.OwnerReference) (*core.Secret, error) {
	content, err := l.options.Authority.Issue(identity)
	return &core.Secret{
		ObjectMeta: meta.ObjectMeta{Name: name, OwnerReferences: owner, Labels: map[string]string{labelInstallation: l.name}},
		Immutable:  new(true), Data: map[string][]byte{path.Base(mtls.IdentityFile): content},
	}, err
}
