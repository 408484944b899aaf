package files

import (
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/guest/users"
	"github.com/paddock-run/paddock/internal/model/errdefs"
	"github.com/paddock-run/paddock/internal/wire/gen/guestpb"
)

const userAttribute = "user."

// maxAttributes bounds those of one entry, since a page has a thousand.
const maxAttributes = 8 << 10

// detail adds what takes further system calls. What cannot be read is left out.
func detail(entry *guestpb.Entry, name string, names *users.Names) {
	if entry.GetType() == guestpb.FileType_FILE_TYPE_SYMLINK {
		if final, err := filepath.EvalSymlinks(name); err == nil {
			entry.Resolved, _ = describe(final, names, false)
		}
	}
	buffer := make([]byte, maxAttributes)
	n, _ := unix.Listxattr(name, buffer)
	room := maxAttributes
	for full := range strings.SplitSeq(string(buffer[:max(n, 0)]), "\x00") {
		key, ok := strings.CutPrefix(full, userAttribute)
		room -= len(key)
		if !ok || room <= 0 {
			continue
		}
		if n, err := unix.Getxattr(name, full, buffer[:room]); err == nil && utf8.Valid(buffer[:n]) && utf8.ValidString(key) {
			if entry.Attributes == nil {
				entry.Attributes = map[string]string{}
			}
			entry.Attributes[key] = string(buffer[:n])
			room = room - n
		}
	}
}

func setAttributes(f *os.File, attributes map[string]string) error {
	room := maxAttributes
	for key, value := range attributes {
		room -= len(userAttribute+key+value) + 1
		if room < 0 {
			return errdefs.New(errdefs.TooLarge, "the file's attributes are over %d bytes", maxAttributes).WithHint("give fewer")
		} else if err := unix.Fsetxattr(int(f.Fd()), userAttribute+key, []byte(value), 0); err != nil {
			return errdefs.New(errdefs.Invalid, "the attribute %.80q cannot be set: %v", key, err).WithHint("leave it out; a volume keeps none")
		}
	}
	return nil
}
