package devices

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	api "k8s.io/kubelet/pkg/apis/deviceplugin/v1beta1"
)

// registry plays the kubelet's registration service. The tests in test/cluster use a real kubelet.
type registry struct {
	api.UnimplementedRegistrationServer

	requests chan *api.RegisterRequest
}

func (r *registry) Register(_ context.Context, req *api.RegisterRequest) (*api.Empty, error) {
	r.requests <- req
	return &api.Empty{}, nil
}

func TestServeOffersWhatTheNodeHas(t *testing.T) {
	dir := t.TempDir()
	dev := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dev, "fuse"), nil, 0o600))
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- serve(ctx, dir, dev, 10*time.Millisecond) }()

	listener, err := net.Listen("unix", filepath.Join(dir, "kubelet.sock"))
	require.NoError(t, err)
	kubelet := &registry{requests: make(chan *api.RegisterRequest, 10)}
	server := grpc.NewServer()
	api.RegisterRegistrationServer(server, kubelet)
	go server.Serve(listener)
	defer server.Stop()

	first := <-kubelet.requests
	require.Equal(t, FUSE, first.GetResourceName())
	socket := filepath.Join(dir, first.GetEndpoint())
	conn, err := grpc.NewClient("unix:"+socket, grpc.WithTransportCredentials(insecure.NewCredentials()))
	require.NoError(t, err)
	client := api.NewDevicePluginClient(conn)
	stream, err := client.ListAndWatch(ctx, &api.Empty{})
	require.NoError(t, err)
	list, err := stream.Recv()
	require.NoError(t, err)
	require.Len(t, list.GetDevices(), advertisedCount)
	given, err := client.Allocate(ctx, &api.AllocateRequest{ContainerRequests: []*api.ContainerAllocateRequest{{}}})
	require.NoError(t, err)
	require.Equal(t, "/dev/fuse", given.GetContainerResponses()[0].GetDevices()[0].GetHostPath())

	require.NoError(t, conn.Close())
	require.Equal(t, FUSE, (<-kubelet.requests).GetResourceName(), "after a kubelet hangs up")
	require.NoError(t, os.Remove(socket))
	require.Equal(t, FUSE, (<-kubelet.requests).GetResourceName(), "after a kubelet clears the directory")
	require.NoError(t, os.WriteFile(filepath.Join(dev, "kvm"), nil, 0o600))
	require.Equal(t, KVM, (<-kubelet.requests).GetResourceName(), "after a module is loaded")

	cancel()
	require.NoError(t, <-ended)
	require.NoFileExists(t, socket)
}

func TestServeNeedsItsDirectories(t *testing.T) {
	err := serve(t.Context(), t.TempDir(), "/nowhere", time.Second)
	require.ErrorContains(t, err, "mount the node's directory there")
}
