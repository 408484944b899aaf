package microvm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/sys/sparse"
	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

const (
	apiSocket = "api"
	// shadowFile is empty until the first checkpoint, and from then on the guest's memory as of the last.
	// Firecracker writes into it only the pages that have changed since.
	shadowFile = "shadow"
)

type firecracker struct {
	*guest

	api      *http.Client
	shadowed bool
}

func (*firecracker) String() string { return "Firecracker" }

func (f *firecracker) start(ctx context.Context, show func(*jail) error) error {
	err := f.launch(func(j *jail) (*exec.Cmd, error) {
		if err := errors.Join(blank(f.path(shadowFile), 0), j.give(shadowFile), show(j)); err != nil {
			return nil, err
		}
		tap, err := newTapLink(j.user)
		if err != nil {
			return nil, err
		}
		f.link = hold(f.guest, tap)
		args := []string{"--api-sock", "/" + apiSocket, "--level", "error"}
		user := strconv.Itoa(j.user)
		if f.driver.Jailer == "" {
			return exec.Command(f.driver.Program, args...), j.enter(true, "/dev/kvm", "/dev/net/tun") //nolint:noctx // it outlives the call
		}
		// It is told of no cgroup, and so stays in the runner's.
		return exec.Command(f.driver.Jailer, append([]string{ //nolint:noctx // it outlives the call
			"--id", jailID, "--exec-file", f.driver.Program, "--uid", user, "--gid", user, "--chroot-base-dir", j.base, "--",
		}, args...)...), nil
	})
	if err != nil {
		return err
	}
	for !f.connect(ctx) {
		select {
		case <-time.After(time.Millisecond):
		case <-f.Done():
			return errEnded
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// connect keeps the socket itself, before any guest runs. Its name could later be made a link to any of the host's.
func (f *firecracker) connect(ctx context.Context) bool {
	// Until the jailer has changed its root, that is the host's.
	if _, err := os.Stat(f.proc("root/" + shadowFile)); err != nil {
		return false
	}
	socket, err := os.OpenFile(f.proc("root/"+apiSocket), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, "unix", fmt.Sprint("/proc/self/fd/", socket.Fd()))
	}
	conn, err := dial(ctx, "", "")
	if err != nil {
		_ = socket.Close()
		return false
	}
	_ = conn.Close()
	hold(f.guest, socket)
	f.api = &http.Client{
		Transport: &http.Transport{DialContext: dial, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10}, Timeout: callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return true
}

func (f *firecracker) call(ctx context.Context, method, path string, body object) error {
	content, err := json.Marshal(body)
	req, reqErr := http.NewRequestWithContext(ctx, method, "http://firecracker"+path, bytes.NewReader(content))
	if err := cmp.Or(err, reqErr); err != nil {
		return err
	}
	req.Header.Set("Content-Type", "application/json")
	res, err := f.api.Do(req)
	if err != nil {
		return err
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusNoContent {
		return nil
	}
	reply, _ := io.ReadAll(io.LimitReader(res.Body, 1000))
	return fmt.Errorf("%s %s: %s", method, path, reply)
}

func (f *firecracker) boot(ctx context.Context) error {
	err := f.start(ctx, (*jail).showKernel)
	put := func(path string, body object) {
		if err == nil {
			err = f.call(ctx, http.MethodPut, path, body)
		}
	}
	const mostCPUs = 32
	put("/machine-config", object{"vcpu_count": min(f.spec.Shape.Cores(), mostCPUs), "mem_size_mib": f.ram() >> 20, "track_dirty_pages": true})
	put("/boot-source", object{"kernel_image_path": "/" + kernelFile, "initrd_path": "/" + initramfsFile, "boot_args": f.driver.commandLine()})
	for _, disk := range []string{templateFile, layerFile, spoolFile} {
		put("/drives/"+disk, object{"drive_id": disk, "path_on_host": "/" + disk, "is_root_device": false, "is_read_only": disk == templateFile})
	}
	put("/network-interfaces/link", object{"iface_id": "link", "host_dev_name": tapName, "guest_mac": net.HardwareAddr(guestnet.GuestMAC[:]).String()})
	put("/balloon", object{"amount_mib": 0, "deflate_on_oom": false, "free_page_reporting": true})
	put("/actions", object{"action_type": "InstanceStart"})
	return err
}

func (f *firecracker) restore(ctx context.Context) error {
	// Its folder is private, and Firecracker is another user.
	if err := f.base.Chmod(0o644); err != nil {
		return err
	}
	if err := f.start(ctx, func(j *jail) error { return j.show(memoryFile, f.base.Name()) }); err != nil {
		return err
	}
	return f.call(ctx, http.MethodPut, "/snapshot/load", object{
		"snapshot_path": "/" + stateFile, "mem_backend": object{"backend_type": "File", "backend_path": "/" + memoryFile},
		"track_dirty_pages": true, "resume_vm": true,
	})
}

func (f *firecracker) save(ctx context.Context, memory *os.File, still func(func() error) error) error {
	shadow, err := os.OpenFile(f.path(shadowFile), os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer shadow.Close()
	if !f.shadowed {
		// Synced now, or Firecracker would do that while the guest stands still.
		if err := errors.Join(shadow.Truncate(0), sparse.Clone(shadow, f.base), shadow.Sync()); err != nil {
			return err
		}
		f.shadowed = true
	}
	err = still(func() error {
		return f.call(ctx, http.MethodPut, "/snapshot/create", object{"snapshot_type": "Diff", "snapshot_path": "/" + stateFile, "mem_file_path": "/" + shadowFile})
	})
	if err := cmp.Or(err, checkSize(shadow.Name(), f.ram())); err != nil {
		return err
	}
	return sparse.Clone(memory, shadow)
}

func (f *firecracker) pause(ctx context.Context) error {
	return f.call(ctx, http.MethodPatch, "/vm", object{"state": "Paused"})
}

// stoppedForSpace is never so, because Firecracker passes a failed write on to the guest.
func (*firecracker) stoppedForSpace() bool { return false }

func (f *firecracker) resume(ctx context.Context) error {
	return f.call(ctx, http.MethodPatch, "/vm", object{"state": "Resumed"})
}
