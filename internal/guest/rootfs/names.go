package rootfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/link"
)

func useGateway() error {
	return replace("/etc/resolv.conf", fmt.Sprintf("nameserver %s\n", link.Gateway))
}

// SetHostname names the guest, and lets the name resolve, which sudo insists on.
func SetHostname(name string) error {
	return errors.Join(
		unix.Sethostname([]byte(name)),
		replace("/etc/hostname", name+"\n"),
		replace("/etc/hosts", "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n127.0.1.1\t"+name+"\n"),
	)
}
