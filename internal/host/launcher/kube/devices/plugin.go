package devices

import (
	"context"
	"strconv"

	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// shares is more than a node has pods. Any number of them can open the one device.
const shares = 1000

// plugin answers the kubelet for one device.
type plugin struct {
	api.UnimplementedDevicePluginServer

	name   string
	hangUp func()
}

func (*plugin) GetDevicePluginOptions(context.Context, *api.Empty) (*api.DevicePluginOptions, error) {
	return &api.DevicePluginOptions{}, nil
}

func (p *plugin) ListAndWatch(_ *api.Empty, stream api.DevicePlugin_ListAndWatchServer) error {
	defer p.hangUp()
	list := &api.ListAndWatchResponse{}
	for i := range shares {
		list.Devices = append(list.Devices, &api.Device{ID: strconv.Itoa(i), Health: api.Healthy})
	}
	if err := stream.Send(list); err != nil {
		return err
	}
	<-stream.Context().Done()
	return nil
}

func (p *plugin) Allocate(_ context.Context, req *api.AllocateRequest) (*api.AllocateResponse, error) {
	path := "/dev/" + p.name
	res := &api.AllocateResponse{}
	for range req.GetContainerRequests() {
		device := &api.DeviceSpec{HostPath: path, ContainerPath: path, Permissions: "rw"}
		res.ContainerResponses = append(res.ContainerResponses, &api.ContainerAllocateResponse{Devices: []*api.DeviceSpec{device}})
	}
	return res, nil
}
