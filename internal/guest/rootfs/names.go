package rootfs

import (
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestnet"
)

func useGateway() error {
	return replace("/etc/resolv.conf", fmt.Sprintf("nameserver %s\n", guestnet.Gateway))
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

// RenewBootID is for gVisor, which draws one at its boot and would give it to every sandbox of a checkpoint. Linux draws one when it is first read.
func RenewBootID() error {
	const own = OwnDir + "/boot_id"
	id := make([]byte, 16)
	_, _ = rand.Read(id) // it never fails
	id[6], id[8] = id[6]&0x0f|0x40, id[8]&0x3f|0x80
	_, mounted := os.Stat(own)
	err := errors.Join(os.MkdirAll(OwnDir, 0o755), os.WriteFile(own, fmt.Appendf(nil, "%x-%x-%x-%x-%x\n", id[:4], id[4:6], id[6:8], id[8:10], id[10:]), 0o444))
	if err != nil || mounted == nil {
		return err
	}
	return unix.Mount(own, "/proc/sys/kernel/random/boot_id", "", unix.MS_BIND, "")
}
