// Package seccomp installs the seccomp profile of a sandbox's pod on a node. It runs in Paddock's DaemonSet. The
// default profile of a container runtime cannot be used, because it refuses calls that gVisor needs, such as
// pivot_root.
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

// Profile is the path that a pod gives as its Localhost profile, relative to the kubelet's seccomp directory.
const Profile = "paddock/sandbox.json"

// Install writes the profile under dir, the kubelet's seccomp directory. It replaces an existing profile atomically, so
// no pod ever starts with a partial profile.
func Install(dir string) error {
	if err := writeProfile(filepath.Join(dir, Profile)); err != nil {
		return fmt.Errorf("cannot install the seccomp profile: %w; the pod must run as root, "+
			"and the kubelet's seccomp directory must be writable", err)
	}
	return nil
}

func writeProfile(path string) error {
	content, err := json.MarshalIndent(newProfile(), "", "  ")
	if err != nil {
		return fmt.Errorf("encode the profile: %w", err)
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}

	temp, err := os.CreateTemp(filepath.Dir(path), ".sandbox-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(content)
	if err := errors.Join(err, temp.Chmod(0o644), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// newProfile returns an allowlist, so a system call that Linux adds later is refused. A refused call fails with ENOSYS,
// which makes programs fall back to an older call. The profile names no architecture, which allows only the node's own.
func newProfile() specs.LinuxSeccomp {
	profile := specs.LinuxSeccomp{DefaultAction: specs.ActErrno, DefaultErrnoRet: new(uint(syscall.ENOSYS))}
	for _, names := range allowedCalls {
		rule := specs.LinuxSyscall{Names: strings.Fields(names), Action: specs.ActAllow}
		profile.Syscalls = append(profile.Syscalls, rule)
	}
	for _, family := range allowedSocketFamilies {
		profile.Syscalls = append(profile.Syscalls, specs.LinuxSyscall{
			Names:  []string{"socket", "socketpair"},
			Action: specs.ActAllow,
			Args:   []specs.LinuxSeccompArg{{Index: 0, Op: specs.OpEqualTo, Value: family}},
		})
	}
	return profile
}
