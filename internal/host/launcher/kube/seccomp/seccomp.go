// Package seccomp has the profile of a sandbox's pod. A runtime's own refuses what gVisor needs, such as pivot_root.
package seccomp

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	specs "github.com/opencontainers/runtime-spec/specs-go"
)

// Profile is what a pod names as its Localhost profile.
const Profile = "paddock/sandbox.json"

// Install writes the profile under the kubelet's seccomp folder. No pod ever sees a part of it.
func Install(dir string) error {
	if err := write(filepath.Join(dir, Profile)); err != nil {
		return fmt.Errorf("cannot install the seccomp profile: %w; the pod must run as root, with the kubelet's seccomp folder writable", err)
	}
	return nil
}

func write(path string) error {
	content, err := json.MarshalIndent(profile(), "", "  ")
	if err != nil {
		return err
	} else if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".sandbox-*")
	if err != nil {
		return err
	}
	defer os.Remove(f.Name())
	_, err = f.Write(content)
	if err := errors.Join(err, f.Chmod(0o644), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// profile allows by name, so a call that Linux adds later is refused. With ENOSYS, a program falls back to an older one.
// It names no architecture, which leaves only the node's own.
func profile() specs.LinuxSeccomp {
	p := specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(syscall.ENOSYS))}
	for _, names := range allowed {
		p.Syscalls = append(p.Syscalls, specs.LinuxSyscall{Names: strings.Fields(names), Action: specs.ActAllow})
	}
	for _, family := range families {
		only := []specs.LinuxSeccompArg{{Index: 0, Op: specs.OpEqualTo, Value: family}}
		p.Syscalls = append(p.Syscalls, specs.LinuxSyscall{Names: []string{"socket", "socketpair"}, Action: specs.ActAllow, Args: only})
	}
	return p
}
