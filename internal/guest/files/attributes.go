package files

import (
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// attributePrefix is the namespace of the extended attributes that the API exposes. The API's names leave it out.
const attributePrefix = "user."

// maxAttributesSize bounds the attributes of one entry, because one page of a listing can have a thousand entries.
const maxAttributesSize = 8 << 10

// readAttributes returns a file's extended attributes. It leaves out any that cannot be read, are not text, or do not
// fit in maxAttributesSize.
func readAttributes(name string) map[string]string {
	buffer := make([]byte, maxAttributesSize)
	n, _ := unix.Listxattr(name, buffer)
	list := string(buffer[:max(n, 0)])

	var attributes map[string]string
	budget := maxAttributesSize
	for fullName := range strings.SplitSeq(list, "\x00") {
		key, ok := strings.CutPrefix(fullName, attributePrefix)
		budget -= len(key)
		if !ok || budget <= 0 {
			continue
		}
		n, err := unix.Getxattr(name, fullName, buffer[:budget])
		if err != nil || !utf8.Valid(buffer[:n]) || !utf8.ValidString(key) {
			continue
		}

		if attributes == nil {
			attributes = map[string]string{}
		}
		attributes[key] = string(buffer[:n])
		budget -= n
	}
	return attributes
}

// setAttributes sets a file's extended attributes. It accepts no more than readAttributes can return.
func setAttributes(f *os.File, attributes map[string]string) error {
	budget := maxAttributesSize
	for key, value := range attributes {
		budget -= len(attributePrefix) + len(key) + len(value) + 1
		if budget < 0 {
			return errdefs.New(errdefs.TooLarge, "the file's attributes are over %d bytes", maxAttributesSize).
				WithHint("set fewer or shorter attributes")
		}
		if err := unix.Fsetxattr(int(f.Fd()), attributePrefix+key, []byte(value), 0); err != nil {
			return errdefs.New(errdefs.Invalid, "the attribute %.80q cannot be set: %v", key, err).
				WithHint("leave it out; files on a volume cannot have attributes")
		}
	}
	return nil
}
