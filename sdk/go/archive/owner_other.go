//go:build !unix

package archive

import "io/fs"

func inheritOwner(fs.FileInfo, func(uid, gid int) error) {}
