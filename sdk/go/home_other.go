//go:build !unix

package paddock

import "os"

// locked is false because servers run on Linux alone.
func locked(*os.File, int64) bool { return false }
