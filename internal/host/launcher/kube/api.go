package kube

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"time"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	// initialSyncTimeout bounds the wait for the first list of pods.
	initialSyncTimeout = time.Minute
	// roleIndex is the name of the index of watched pods by their role label.
	roleIndex = "role"
)

// apiClient makes the launcher's few calls to the Kubernetes API, all in one namespace. It only knows the core API
// group, because linking the whole clientset would slow the start of every paddock command.
type apiClient struct {
	rest      *rest.RESTClient
	namespace string
	// informer is set by watchPods.
	informer cache.SharedIndexInformer
}

func newAPIClient(namespace string) (*apiClient, error) {
	klog.SetSlogLogger(slog.Default())
	config, err := rest.InClusterConfig()
	if file := os.Getenv("KUBECONFIG"); file != "" {
		config, err = clientcmd.BuildConfigFromFlags("", file)
	}
	if err != nil {
		return nil, fmt.Errorf("--kubernetes: %w; run the server from the Helm chart", err)
	}
	scheme := runtime.NewScheme()
	if err := core.AddToScheme(scheme); err != nil {
		return nil, fmt.Errorf("register the Kubernetes types: %w", err)
	}

	config.APIPath = "/api"
	config.GroupVersion = &core.SchemeGroupVersion
	config.ContentType = runtime.ContentTypeProtobuf
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	config.UserAgent = "paddock"
	config.WarningHandler = rest.NoWarnings{}
	// The client needs no rate limit, because the API server has its own fair queuing.
	config.QPS = -1

	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("create the Kubernetes client: %w", err)
	}
	return &apiClient{rest: client, namespace: namespace}, nil
}

// apiError turns the failure of a call to Kubernetes into an errdefs.Unavailable error.
func apiError(operation string, err error) error {
	return errdefs.New(errdefs.Unavailable, "Kubernetes could not %s: %v", operation, err).
		WithHint("try again, or check the cluster")
}

func (c *apiClient) request(verb, resource string) *rest.Request {
	return c.rest.Verb(verb).Namespace(c.namespace).Resource(resource).Timeout(apiTimeout)
}

// get reads an object into result, and reports whether the object exists.
func (c *apiClient) get(ctx context.Context, resource, name string, result runtime.Object) (bool, error) {
	err := c.request("GET", resource).Name(name).Do(ctx).Into(result)
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	if err != nil {
		return false, apiError("read "+resource+"/"+name, err)
	}
	return true, nil
}

// getPodTemplate returns nil if the template does not exist.
func (c *apiClient) getPodTemplate(ctx context.Context, name string) (*core.PodTemplate, error) {
	var template core.PodTemplate
	if found, err := c.get(ctx, "podtemplates", name, &template); !found {
		return nil, err
	}
	return &template, nil
}

// getPod returns nil if the pod does not exist.
func (c *apiClient) getPod(ctx context.Context, name string) (*core.Pod, error) {
	var p core.Pod
	if found, err := c.get(ctx, "pods", name, &p); !found {
		return nil, err
	}
	return &p, nil
}

func (c *apiClient) listPods(ctx context.Context, selector string) ([]*core.Pod, error) {
	var list core.PodList
	if err := c.request("GET", "pods").Param("labelSelector", selector).Do(ctx).Into(&list); err != nil {
		return nil, apiError("list pods", err)
	}
	pods := make([]*core.Pod, len(list.Items))
	for i := range list.Items {
		pods[i] = &list.Items[i]
	}
	return pods, nil
}

// create creates an object, and updates it with the fields that Kubernetes fills in. Unlike the other methods it
// returns the error of Kubernetes itself, so that the caller can tell a conflict or a full quota from a failure.
func (c *apiClient) create(ctx context.Context, resource string, object runtime.Object) error {
	return c.request("POST", resource).Body(object).Do(ctx).Into(object) //nolint:wrapcheck // see above
}

// deletePod succeeds if the pod does not exist.
func (c *apiClient) deletePod(ctx context.Context, name string, graceSeconds int64) error {
	options := &meta.DeleteOptions{GracePeriodSeconds: &graceSeconds}
	err := c.request("DELETE", "pods").Name(name).Body(options).Do(ctx).Error()
	if err != nil && !apierrors.IsNotFound(err) {
		return apiError("delete a pod", err)
	}
	return nil
}

// watchPods calls onChange for each existing pod that matches selector, and for each later change, until ctx is
// canceled. It returns once the existing pods have been listed.
func (c *apiClient) watchPods(ctx context.Context, selector string, onChange func(p *core.Pod, deleted bool)) error {
	source := cache.NewFilteredListWatchFromClient(c.rest, "pods", c.namespace, func(options *meta.ListOptions) {
		options.LabelSelector = selector
	})
	roleOf := func(object any) ([]string, error) { return []string{asPod(object).Labels[labelRole]}, nil }
	c.informer = cache.NewSharedIndexInformer(source, &core.Pod{}, 0, cache.Indexers{roleIndex: roleOf})

	// These two calls can only fail after the informer has been started.
	_ = c.informer.SetTransform(trimPod)
	_, _ = c.informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc:    func(object any) { onChange(asPod(object), false) },
		UpdateFunc: func(_, object any) { onChange(asPod(object), false) },
		DeleteFunc: func(object any) { onChange(asPod(object), true) },
	})
	go c.informer.RunWithContext(ctx)

	syncCtx, cancel := context.WithTimeout(ctx, initialSyncTimeout)
	defer cancel()
	if !cache.WaitForCacheSync(syncCtx.Done(), c.informer.HasSynced) {
		return fmt.Errorf("cannot watch the pods of %s; check the Role of the server's service account", c.namespace)
	}
	return nil
}

// trimPod drops the large fields that the launcher never reads, because every replica keeps every pod in memory.
func trimPod(object any) (any, error) {
	if p, ok := object.(*core.Pod); ok {
		p.ManagedFields = nil
		p.Annotations = nil
		p.Spec = core.PodSpec{NodeName: p.Spec.NodeName}
	}
	return object, nil
}

// asPod returns the pod in an informer's object, which is a tombstone if the watch missed the pod's deletion.
func asPod(object any) *core.Pod {
	if tombstone, ok := object.(cache.DeletedFinalStateUnknown); ok {
		object = tombstone.Obj
	}
	return object.(*core.Pod) //nolint:errcheck // only pods are watched
}

// watchedPods returns the pods with a role from the watch's cache.
func (c *apiClient) watchedPods(role string) []*core.Pod {
	objects, _ := c.informer.GetIndexer().ByIndex(roleIndex, role) // it fails only for an unknown index
	pods := make([]*core.Pod, len(objects))
	for i, object := range objects {
		pods[i] = asPod(object)
	}
	return pods
}
