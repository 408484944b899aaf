package microvm

import (
	"bytes"
	"context"
	"encoding/json"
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
	// shadowFile is empty until the first checkpoint. From then on it holds the guest's memory as of the latest
	// checkpoint, and Firecracker writes into it only the pages that have changed since.
	shadowFile = "shadow"

	maxFirecrackerCPUs = 32
)

// firecracker implements monitor.
type firecracker struct {
	*guest

	api *http.Client
	// shadowReady means that shadowFile has been filled with the base memory.
	shadowReady bool
}

func (*firecracker) String() string { return "Firecracker" }

// start starts Firecracker and connects to its API. addFiles adds to the jail the files that a boot or a restore needs.
func (f *firecracker) start(ctx context.Context, addFiles func(*jail) error) error {
	if err := f.launch(func(j *jail) (*exec.Cmd, error) { return f.command(j, addFiles) }); err != nil {
		return err
	}

	for !f.connect(ctx) {
		select {
		case <-time.After(time.Millisecond):
		case <-f.Done():
			return errMonitorExited
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// command completes the jail, creates the guest's link, and returns the command that starts Firecracker.
func (f *firecracker) command(j *jail, addFiles func(*jail) error) (*exec.Cmd, error) {
	if err := createSparseFile(f.path(shadowFile), 0); err != nil {
		return nil, err
	}
	if err := j.bindWritable(shadowFile); err != nil {
		return nil, err
	}
	if err := addFiles(j); err != nil {
		return nil, err
	}
	tap, err := newTapLink(j.uid)
	if err != nil {
		return nil, err
	}
	f.link = tap
	f.closeOnStop(tap)

	args := []string{"--api-sock", "/" + apiSocket, "--level", "error"}
	if f.driver.Jailer == "" {
		// Firecracker creates its API socket in the root, so the root must stay writable.
		if err := j.enter(writableRoot, "/dev/kvm", "/dev/net/tun"); err != nil {
			return nil, err
		}
		return exec.Command(f.driver.Program, args...), nil //nolint:noctx // the process outlives the call
	}

	// The jailer is given no cgroup, so Firecracker stays in the runner's cgroup.
	jailerArgs := []string{
		"--id", jailID,
		"--exec-file", f.driver.Program,
		"--uid", strconv.Itoa(j.uid),
		"--gid", strconv.Itoa(j.uid),
		"--chroot-base-dir", j.base,
		"--",
	}
	return exec.Command(f.driver.Jailer, append(jailerArgs, args...)...), nil //nolint:noctx // as above
}

// connect sets f.api if Firecracker is listening, and reports whether it is.
//
// It opens the socket's inode before any guest code runs, and always dials through that descriptor. A compromised
// Firecracker could later replace the socket's name with a symlink to any socket on the host.
func (f *firecracker) connect(ctx context.Context) bool {
	// Until the jailer has changed the process's root, /proc/PID/root is the host's root.
	if _, err := os.Stat(f.procPath("root/" + shadowFile)); err != nil {
		return false
	}
	socket, err := os.OpenFile(f.procPath("root/"+apiSocket), unix.O_PATH|unix.O_NOFOLLOW, 0)
	if err != nil {
		return false
	}

	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", fmt.Sprint("/proc/self/fd/", socket.Fd()))
	}
	conn, err := dial(ctx, "", "")
	if err != nil {
		_ = socket.Close()
		return false
	}
	_ = conn.Close()

	f.closeOnStop(socket)
	f.api = &http.Client{
		Transport:     &http.Transport{DialContext: dial, DisableCompression: true, MaxResponseHeaderBytes: 16 << 10},
		Timeout:       callTimeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return true
}

// call sends one request to Firecracker's API.
func (f *firecracker) call(ctx context.Context, method, path string, body object) error {
	content, err := json.Marshal(body)
	if err != nil {
		return fmt.Errorf("encode %s %s: %w", method, path, err)
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://firecracker"+path, bytes.NewReader(content))
	if err != nil {
		return fmt.Errorf("build %s %s: %w", method, path, err)
	}
	req.Header.Set("Content-Type", "application/json")

	res, err := f.api.Do(req)
	if err != nil {
		return fmt.Errorf("call Firecracker's API: %w", err)
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusNoContent {
		return nil
	}
	reply, _ := io.ReadAll(io.LimitReader(res.Body, 1000))
	return fmt.Errorf("%s %s: %s", method, path, reply)
}

func (f *firecracker) boot(ctx context.Context) error {
	if err := f.start(ctx, (*jail).bindKernel); err != nil {
		return err
	}
	for _, request := range f.bootRequests() {
		if err := f.call(ctx, http.MethodPut, request.path, request.body); err != nil {
			return err
		}
	}
	return nil
}

type putRequest struct {
	path string
	body object
}

// bootRequests returns the API requests that configure a new machine and then start it.
func (f *firecracker) bootRequests() []putRequest {
	requests := []putRequest{
		{"/machine-config", object{
			"vcpu_count":        min(f.spec.Resources.Cores(), maxFirecrackerCPUs),
			"mem_size_mib":      f.ramSize() >> 20,
			"track_dirty_pages": true,
		}},
		{"/boot-source", object{
			"kernel_image_path": "/" + kernelFile,
			"initrd_path":       "/" + initramfsFile,
			"boot_args":         f.driver.kernelCommandLine(),
		}},
	}
	for _, disk := range diskOrder {
		requests = append(requests, putRequest{"/drives/" + disk, object{
			"drive_id":       disk,
			"path_on_host":   "/" + disk,
			"is_root_device": false,
			"is_read_only":   disk == templateFile,
		}})
	}
	return append(requests,
		putRequest{"/network-interfaces/link", object{
			"iface_id":      "link",
			"host_dev_name": tapName,
			"guest_mac":     net.HardwareAddr(guestnet.GuestMAC[:]).String(),
		}},
		putRequest{"/balloon", object{"amount_mib": 0, "deflate_on_oom": false, "free_page_reporting": true}},
		putRequest{"/actions", object{"action_type": "InstanceStart"}},
	)
}

func (f *firecracker) restore(ctx context.Context) error {
	// Firecracker runs as another user. The file stays private to the host, because its directory is private.
	if err := f.baseMemory.Chmod(0o644); err != nil {
		return err
	}
	bindMemory := func(j *jail) error { return j.bindReadOnly(memoryFile, f.baseMemory.Name()) }
	if err := f.start(ctx, bindMemory); err != nil {
		return err
	}

	return f.call(ctx, http.MethodPut, "/snapshot/load", object{
		"snapshot_path":     "/" + stateFile,
		"mem_backend":       object{"backend_type": "File", "backend_path": "/" + memoryFile},
		"track_dirty_pages": true,
		"resume_vm":         true,
	})
}

// prepareSave fills the shadow file with the base memory before the first checkpoint.
func (f *firecracker) prepareSave(*os.File) error {
	if f.shadowReady {
		return nil
	}
	shadow, err := os.OpenFile(f.path(shadowFile), os.O_RDWR|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	defer shadow.Close()

	if err := sparse.Clone(shadow, f.baseMemory); err != nil {
		return err
	}
	// Without this sync, Firecracker would flush the whole file while the guest is paused.
	if err := shadow.Sync(); err != nil {
		return err
	}
	f.shadowReady = true
	return nil
}

// saveWhilePaused has Firecracker write the changed pages into the shadow file. A full snapshot would write all of the
// guest's RAM, used or not.
func (f *firecracker) saveWhilePaused(ctx context.Context, _ *os.File) error {
	return f.call(ctx, http.MethodPut, "/snapshot/create", object{
		"snapshot_type": "Diff",
		"snapshot_path": "/" + stateFile,
		"mem_file_path": "/" + shadowFile,
	})
}

// finishSave copies the shadow file, which Firecracker does not write again until the next checkpoint.
func (f *firecracker) finishSave(memory *os.File) error {
	shadow, err := os.Open(f.path(shadowFile))
	if err != nil {
		return err
	}
	defer shadow.Close()

	if err := checkSize(shadow.Name(), f.ramSize()); err != nil {
		return err
	}
	return sparse.Clone(memory, shadow)
}

func (f *firecracker) pause(ctx context.Context) error {
	return f.call(ctx, http.MethodPatch, "/vm", object{"state": "Paused"})
}

func (f *firecracker) resume(ctx context.Context) error {
	return f.call(ctx, http.MethodPatch, "/vm", object{"state": "Resumed"})
}

// stoppedForSpace is always false, because Firecracker reports a failed write to the guest instead of pausing it.
func (*firecracker) stoppedForSpace() bool { return false }
