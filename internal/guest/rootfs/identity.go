package rootfs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"
)

const (
	hostsFile = "/etc/hosts"
	// hostnameAddress is the loopback address to which the guest's own name resolves, as on Debian.
	hostnameAddress = "127.0.1.1"
	localhostLines  = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"
)

// SetHostname sets the guest's host name. It also adds the name to /etc/hosts, because sudo needs it to resolve.
func SetHostname(name string) error {
	kernelErr := os.NewSyscallError("sethostname", unix.Sethostname([]byte(name)))
	hostnameErr := writeManaged("/etc/hostname", name+"\n")
	hostsErr := updateHosts(name)
	return errors.Join(kernelErr, hostnameErr, hostsErr)
}

// updateHosts puts the host name in /etc/hosts. It keeps any lines that the user has written there, since a fork gets
// a new name but inherits its parent's files.
func updateHosts(name string) error {
	content := hostnameAddress + "\t" + name + "\n"
	if !userHasEditedHosts() {
		return writeManaged(hostsFile, localhostLines+content)
	}

	existing, _ := os.ReadFile(hostsFile)
	for line := range strings.Lines(string(existing)) {
		if !strings.HasPrefix(line, hostnameAddress+"\t") {
			content += line
		}
	}
	_ = os.WriteFile(hostsFile, []byte(content), 0o644) // The user may have made the file impossible to write.
	return nil
}

func userHasEditedHosts() bool {
	if _, written := managedFiles.Load(hostsFile); !written {
		return false
	}
	var stat unix.Stat_t
	return unix.Lstat(hostsFile, &stat) == nil && !IsManaged(hostsFile, &stat)
}

// RenewBootID gives a gVisor guest a new boot ID, by mounting a file over the kernel's. gVisor chooses its ID at boot,
// so all sandboxes restored from one checkpoint would share it. Linux needs no help, since it chooses at the first
// read.
func RenewBootID() error {
	const file = AgentDir + "/boot_id"
	_, err := os.Stat(file)
	alreadyMounted := err == nil

	if err := os.MkdirAll(AgentDir, 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(file, []byte(randomUUID()+"\n"), 0o444); err != nil {
		return err
	}
	if alreadyMounted {
		return nil
	}
	if err := unix.Mount(file, "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount the new boot ID: %w", err)
	}
	return nil
}

// randomUUID returns a version 4 UUID.
func randomUUID() string {
	id := make([]byte, 16)
	_, _ = rand.Read(id)      // Read never fails.
	id[6] = id[6]&0x0f | 0x40 // The version.
	id[8] = id[8]&0x3f | 0x80 // The variant.
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}
