package volumes

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/paddock-run/paddock/internal/guest/rootfs"
	"github.com/paddock-run/paddock/internal/storage/volume/volumefs"
)

// ServerName is the argv[0] that makes the guest agent's executable run as the volume server.
const ServerName = "paddock-volumes"

// StartServer starts the volume server, and returns its PID once it has mounted the volumes. If the server starts but
// then fails, it returns the PID with the error.
func StartServer() (pid int, err error) {
	if err := os.MkdirAll(rootfs.VolumeDir, 0o755); err != nil {
		return 0, err
	}
	output, serverOutput, err := os.Pipe()
	if err != nil {
		return 0, err
	}
	defer output.Close()

	pid, err = syscall.ForkExec("/proc/self/exe", []string{ServerName}, &syscall.ProcAttr{
		Files: []uintptr{0, serverOutput.Fd(), serverOutput.Fd()},
		Sys:   &syscall.SysProcAttr{Setsid: true},
	})
	_ = serverOutput.Close()
	if err != nil {
		return 0, fmt.Errorf("start the volume server: %w", err)
	}

	// The server closes its output once it has mounted the volumes. Anything that it prints first is an error.
	if message, _ := io.ReadAll(output); len(message) > 0 {
		return pid, errors.New(string(message))
	}
	return pid, nil
}

// Serve is the main function of the volume server. The runner connects to listener. Serve returns only if it fails to
// mount the volumes.
func Serve(listener net.Listener) error {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("-1000"), 0) // The OOM killer must never choose this process.
	if err := volumefs.Mount(rootfs.VolumeDir, volumefs.NewRemoteHandler(listener), true); err != nil {
		return err
	}

	// This tells StartServer that the volumes are mounted.
	_ = os.Stdout.Close()
	_ = os.Stderr.Close()
	select {}
}
