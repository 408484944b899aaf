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
	// cacheVolume is the name of the volume in a PodTemplate that gives the path of the node's cache. A pod does not
	// mount that volume, but only its own parts of the cache.
	cacheVolume = "cache"
	// fuseResource is the extended resource through which package devices offers /dev/fuse.
	fuseResource = "paddock.run/fuse"

	// initMemory is added to a pod's memory limit, for the pod's PID 1.
	initMemory = 64 << 20
	// idleMemory is added to a pod's memory request. It is the total that an idle pod uses.
	idleMemory = 64 << 20
)

// ownedBy returns the references that make Kubernetes delete an object together with its owner. kubectl also only
// drains a pod without complaint if the pod has an owner.
func ownedBy(kind string, owner meta.Object) []meta.OwnerReference {
	return []meta.OwnerReference{{
		APIVersion: "v1",
		Kind:       kind,
		Name:       owner.GetName(),
		UID:        owner.GetUID(),
		Controller: new(true),
	}}
}

// newPod builds the pod of a runner from one of the chart's templates.
func (l *Launcher) newPod(template *core.PodTemplate, spec launcher.Spec, parts []part) (*core.Pod, error) {
	template = template.DeepCopy()
	p := &core.Pod{ObjectMeta: template.Template.ObjectMeta, Spec: template.Template.Spec}
	cachePath, ok := removeCacheVolume(p)
	if !ok || p.Labels[labelInstallation] != l.installation {
		return nil, fmt.Errorf("the PodTemplate %s lacks the label %s or the hostPath volume %q; install the chart again",
			template.Name, labelInstallation, cacheVolume)
	}

	p.Name = spec.ID
	p.OwnerReferences = ownedBy("PodTemplate", template)
	p.Labels[labelReplica] = l.replicaLabel()
	if l.options.Trial {
		p.Labels[labelTrial] = "true"
	}

	identity := &core.SecretVolumeSource{SecretName: spec.ID, DefaultMode: new(int32(0o400))}
	mountReadOnly(p, "identity", path.Dir(mtls.IdentityFile), core.VolumeSource{Secret: identity})
	for i, part := range parts {
		dir := &core.HostPathVolumeSource{Path: path.Join(cachePath, part.name), Type: new(core.HostPathDirectoryOrCreate)}
		mountReadOnly(p, fmt.Sprint("part-", i), path.Join(pod.PartsDir, part.name), core.VolumeSource{HostPath: dir})
	}

	l.setResources(&p.Spec.Containers[0], spec)
	return p, nil
}

// removeCacheVolume removes cacheVolume from a pod and returns its path on the node. It reports false if the pod has
// no such volume.
func removeCacheVolume(p *core.Pod) (string, bool) {
	i := slices.IndexFunc(p.Spec.Volumes, func(v core.Volume) bool { return v.Name == cacheVolume && v.HostPath != nil })
	if i < 0 {
		return "", false
	}
	cachePath := p.Spec.Volumes[i].HostPath.Path
	p.Spec.Volumes = slices.Delete(p.Spec.Volumes, i, i+1)
	return cachePath, true
}

func mountReadOnly(p *core.Pod, name, mountPath string, source core.VolumeSource) {
	p.Spec.Volumes = append(p.Spec.Volumes, core.Volume{Name: name, VolumeSource: source})

	container := &p.Spec.Containers[0]
	mount := core.VolumeMount{Name: name, MountPath: mountPath, ReadOnly: true}
	container.VolumeMounts = append(container.VolumeMounts, mount)
}

// setResources sets a container's limits and requests from the sandbox's resources. Whatever the template already
// sets takes precedence.
func (l *Launcher) setResources(container *core.Container, spec launcher.Spec) {
	limits := resourceList(spec.Resources.CPUs, spec.Resources.HardMemory()+initMemory)
	maps.Copy(limits, container.Resources.Limits)
	if spec.Volumes && spec.Isolation == sandbox.GVisor {
		limits[fuseResource] = *resource.NewQuantity(1, resource.DecimalSI)
	}
	container.Resources.Limits = limits

	requestedMemory := int64(float64(spec.Resources.Memory)*l.options.MemoryShare) + idleMemory
	requests := resourceList(spec.Resources.CPUs*l.options.CPUShare, requestedMemory)
	maps.Copy(requests, container.Resources.Requests)
	container.Resources.Requests = requests
}

func resourceList(cpus float64, memory int64) core.ResourceList {
	return core.ResourceList{
		core.ResourceCPU:    *resource.NewMilliQuantity(int64(math.Ceil(cpus*1000)), resource.DecimalSI),
		core.ResourceMemory: *resource.NewQuantity(memory, resource.BinarySI),
	}
}

// newIdentitySecret issues a TLS identity, and returns a Secret that holds it for as long as the owner exists.
func (l *Launcher) newIdentitySecret(name, identity string, owner []meta.OwnerReference) (*core.Secret, error) {
	content, err := l.options.Authority.Issue(identity)
	if err != nil {
		return nil, fmt.Errorf("issue a certificate for %s: %w", identity, err)
	}
	return &core.Secret{
		ObjectMeta: meta.ObjectMeta{
			Name:            name,
			OwnerReferences: owner,
			Labels:          map[string]string{labelInstallation: l.installation},
		},
		Immutable: new(true),
		Data:      map[string][]byte{path.Base(mtls.IdentityFile): content},
	}, nil
}
