package rootfs

import (
	"errors"
	"fmt"
	"os"
	"strings"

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
		nameSelf(ownAddress+"\t"+name+"\n"),
	)
}

const hosts, ownAddress = "/etc/hosts", "127.0.1.1"

// nameSelf keeps what the user has written in /etc/hosts, which a fork inherits.
func nameSelf(line string) error {
	var stat unix.Stat_t
	if _, named := written.Load(hosts); !named || unix.Lstat(hosts, &stat) != nil || Managed(hosts, &stat) {
		return replace(hosts, "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n"+line)
	}
	content, _ := os.ReadFile(hosts)
	for other := range strings.Lines(string(content)) {
		if !strings.HasPrefix(other, ownAddress+"\t") {
			line += other
		}
	}
	_ = os.WriteFile(hosts, []byte(line), 0o644) // the file is the user's now, and need not be one that can be written
	return nil
}
