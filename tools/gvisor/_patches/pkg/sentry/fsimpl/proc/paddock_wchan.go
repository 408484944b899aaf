package proc

import (
	"bytes"
	stdcontext "context"

	"gvisor.dev/gvisor/pkg/context"
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/kernfs"
	"gvisor.dev/gvisor/pkg/sentry/kernel"
	"gvisor.dev/gvisor/pkg/state"
)

// wchanData is /proc/[pid]/wchan. It gives Linux's name for the wait of a sleeping task, and "0", which means unknown,
// for any other task.
type wchanData struct {
	kernfs.DynamicBytesFile

	task *kernel.Task
}

// Generate implements vfs.DynamicBytesSource.
func (d *wchanData) Generate(_ context.Context, buf *bytes.Buffer) error {
	if d.task.Sleeping() {
		buf.WriteString("hrtimer_nanosleep")
	} else {
		buf.WriteString("0")
	}
	return nil
}

// gVisor generates the rest for its own types ahead of the build. A checkpoint needs it for this type too.

func init() { state.RegisterNoHooks((*wchanData)(nil)) }

// StateTypeName implements state.Type.
func (*wchanData) StateTypeName() string { return "pkg/sentry/fsimpl/proc.wchanData" }

// StateFields implements state.Type.
func (*wchanData) StateFields() []string { return []string{"DynamicBytesFile", "task"} }

// StateSave implements state.SaverLoader.
func (d *wchanData) StateSave(sink state.Sink) {
	sink.Save(0, &d.DynamicBytesFile)
	sink.Save(1, &d.task)
}

// StateLoad implements state.SaverLoader.
func (d *wchanData) StateLoad(_ stdcontext.Context, source state.Source) {
	source.Load(0, &d.DynamicBytesFile)
	source.Load(1, &d.task)
}
