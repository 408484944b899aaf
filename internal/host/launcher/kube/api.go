package kube

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	core "k8s.io/api/core/v1"
	status "k8s.io/apimachinery/pkg/api/errors"
	meta "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

const (
	apiTimeout = 15 * time.Second
	byRole     = "role"
)

// api is all that is asked of Kubernetes. It knows the core group alone: the whole clientset would slow every command's start.
type api struct {
	rest      *rest.RESTClient
	namespace string
	pods      cache.SharedIndexInformer
}

func connect(namespace string) (*api, error) {
	klog.SetSlogLogger(slog.Default())
	config, err := rest.InClusterConfig()
	if file := os.Getenv("KUBECONFIG"); file != "" {
		config, err = clientcmd.BuildConfigFromFlags("", file)
	}
	scheme := runtime.NewScheme()
	if err == nil {
		err = core.AddToScheme(scheme)
	}
	if err != nil {
		return nil, fmt.Errorf("--kubernetes: %w; run the server from the Helm chart", err)
	}
	config.APIPath = "/api"
	config.GroupVersion = &core.SchemeGroupVersion
	config.ContentType = runtime.ContentTypeProtobuf
	// The API server has its own fair queues.
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "paddock"
	config.QPS = -1
	config.WarningHandler = rest.NoWarnings{}
	client, err := rest.RESTClientFor(config)
	return &api{rest: client, namespace: namespace}, err
}

func (a *api) request(verb, resource string) *rest.Request {
	return a.rest.Verb(verb).Namespace(a.namespace).Resource(resource).Timeout(apiTimeout)
}

func blame(doing string, err error) error {
	if err == nil {
		return nil
	}
	return errdefs.New(errdefs.Unavailable, "Kubernetes could not %s: %v", doing, err).WithHint("try again, or check the cluster")
}

// get returns nil for what is not there.
func get[T any, P interface {
	*T
	runtime.Object
}](ctx context.Context, a *api, resource, name string) (P, error) {
	object := P(new(T))
	if err := a.request("GET", resource).Name(name).Do(ctx).Into(object); status.IsNotFound(err) {
		return nil, nil
	} else if err != nil {
		return nil, blame("read "+resource+"/"+name, err)
	}
	return object, nil
}

func (a *api) template(ctx context.Context, name string) (*core.PodTemplate, error) {
	return get[core.PodTemplate](ctx, a, "podtemplates", name)
}

func (a *api) pod(ctx context.Context, name string) (*core.Pod, error) {
	return get[core.Pod](ctx, a, "pods", name)
}

func (a *api) list(ctx context.Context, selector string) (pods []*core.Pod, err error) {
	var list core.PodList
	err = a.request("GET", "pods").Param("labelSelector", selector).Do(ctx).Into(&list)
	for i := range list.Items {
		pods = append(pods, &list.Items[i])
	}
	return pods, blame("list pods", err)
}

func (a *api) create(ctx context.Context, resource string, object runtime.Object) error {
	return a.request("POST", resource).Body(object).Do(ctx).Into(object)
}

func (a *api) deletePod(ctx context.Context, name string, grace int64) error {
	if err := a.request("DELETE", "pods").Name(name).Body(&meta.DeleteOptions{GracePeriodSeconds: &grace}).Do(ctx).Error(); !status.IsNotFound(err) {
		return blame("delete a pod", err)
	}
	return nil
}

// watch returns once it knows the pods. observe is then told of each change.
func (a *api) watch(ctx context.Context, selector string, observe func(p *core.Pod, gone bool)) error {
	source := cache.NewFilteredListWatchFromClient(a.rest, "pods", a.namespace, func(o *meta.ListOptions) { o.LabelSelector = selector })
	a.pods = cache.NewSharedIndexInformer(source, &core.Pod{}, 0, cache.Indexers{byRole: func(object any) ([]string, error) {
		return []string{asPod(object).Labels[labelRole]}, nil
	}})
	// Each replica holds every pod.
	_ = a.pods.SetTransform(func(object any) (any, error) { // it fails only once started
		if p, ok := object.(*core.Pod); ok {
			p.ManagedFields = nil
			p.Annotations = nil
			p.Spec = core.PodSpec{NodeName: p.Spec.NodeName}
		}
		return object, nil
	})
	_, _ = a.pods.AddEventHandler(cache.ResourceEventHandlerFuncs{ // it fails only once stopped
		AddFunc:    func(object any) { observe(asPod(object), false) },
		UpdateFunc: func(_, object any) { observe(asPod(object), false) },
		DeleteFunc: func(object any) { observe(asPod(object), true) },
	})
	go a.pods.RunWithContext(ctx)
	limited, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if !cache.WaitForCacheSync(limited.Done(), a.pods.HasSynced) {
		return fmt.Errorf("cannot watch the pods of %s; check the Role of the server's service account", a.namespace)
	}
	return nil
}

func asPod(object any) *core.Pod {
	if missed, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = missed.Obj
	}
	return object.(*core.Pod) //nolint:errcheck // nothing else is watched
}

func (a *api) withRole(role string) (pods []*core.Pod) {
	objects, _ := a.pods.GetIndexer().ByIndex(byRole, role) // the index exists
	for _, object := range objects {
		pods = append(pods, asPod(object))
	}
	return pods
}

func (a *api) known() []*core.Pod { return a.withRole(roleSandbox) }
