package dockerfile

import (
	"io/fs"
	"strconv"
	"syscall"

	symbolic "github.com/tonistiigi/dchapes-mode"

	"github.com/paddock-run/paddock/internal/model/errdefs"
)

// Chmod maps the st_mode of a file to that of its copy.
type Chmod func(mode uint32) uint32

// specialBits translates the bits of st_mode that an fs.FileMode has in other positions.
var specialBits = map[uint32]fs.FileMode{
	syscall.S_ISUID: fs.ModeSetuid,
	syscall.S_ISGID: fs.ModeSetgid,
	syscall.S_ISVTX: fs.ModeSticky,
}

// ParseChmod reads the value of --chmod, which is octal, symbolic as in chmod(1), or empty for no change.
func ParseChmod(text string) (Chmod, error) {
	if text == "" {
		return func(mode uint32) uint32 { return mode }, nil
	}
	if octal, err := strconv.ParseUint(text, 8, 12); err == nil {
		return func(mode uint32) uint32 { return mode&syscall.S_IFMT | uint32(octal) }, nil
	}
	changes, err := symbolic.ParseWithUmask(text, 0)
	if err != nil {
		return nil, errdefs.New(errdefs.Invalid, "--chmod=%.40s is not a mode", text).
			WithHint("write it like 755, +x or u=rwX,go=rX")
	}
	return func(mode uint32) uint32 { return applySymbolic(changes, mode) }, nil
}

func applySymbolic(changes symbolic.Set, mode uint32) uint32 {
	before := fs.FileMode(mode).Perm()
	if mode&syscall.S_IFMT == syscall.S_IFDIR {
		before |= fs.ModeDir
	}
	for unixBit, goBit := range specialBits {
		if mode&unixBit != 0 {
			before |= goBit
		}
	}

	after := changes.Apply(before)
	result := mode&syscall.S_IFMT | uint32(after.Perm())
	for unixBit, goBit := range specialBits {
		if after&goBit != 0 {
			result |= unixBit
		}
	}
	return result
}
