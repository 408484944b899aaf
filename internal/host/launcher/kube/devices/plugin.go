package devices

import (
	"context"
	"fmt"
	"strconv"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// advertisedCount is how many copies of a device the plugin advertises. Any number of pods can open the same device, so
// the count only has to exceed the number of pods on a node.
const advertisedCount = 1000

// plugin answers the kubelet's calls for one device.
type plugin struct {
	api.UnimplementedDevicePluginServer

	// name is the device's name in /dev.
	name string
	// hangUp is called when the kubelet stops watching the device.
	hangUp func()
}

func (*plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

// ListAndWatch sends the list of devices, which never changes, and then waits for the kubelet to hang up.
func (p *plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	defer p.hangUp()

	list := &api.ListAndWatchResponse{}
	for i := range advertisedCount {
		list.Devices = append(list.Devices, &api.Device{ID: strconv.Itoa(i), Health: api.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return fmt.Errorf("send the list of devices: %w", err)
	}
	<-stream.Context().Done()
	return nil
}

// Allocate gives every container the node's one real device.
func (p *plugin) Allocate(_ context.Context, request *api.AllocateRequest) (*api.AllocateResponse, error) {
	path := "/dev/" + p.name
	response := &api.AllocateResponse{}
	for range request.GetContainerRequests() {
		device := &api.DeviceSpec{HostPath: path, ContainerPath: path, Permissions: "rw"}
		container := &api.ContainerAllocateResponse{Devices: []*api.DeviceSpec{device}}
		response.ContainerResponses = append(response.ContainerResponses, container)
	}
	return response, nil
}
