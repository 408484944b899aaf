package kernel

import "gvisor.dev/gvisor/pkg/sentry/vfs"

// InstallFile gives the task a descriptor for a file, which is closed on exec.
func (t *Task) InstallFile(file *vfs.FileDescription) (int32, error) {
	return t.NewFDFrom(0, file, FDFlags{CloseOnExec: true})
}
