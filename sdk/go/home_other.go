//go:build !unix

package paddock

import "os"

// isLocked is always false here, because servers run only on Linux.
func isLocked(*os.File, int64) bool { return false }
