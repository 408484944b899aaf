package guest

import (
	"runtime/debug"
	"runtime/metrics"
)

// maxSavedGarbage is how much unused heap the guest agent may leave in a checkpoint. A collection takes about as long
// as copying this much, and each fork would keep its copy.
const maxSavedGarbage = 6 << 20

// dropGarbage returns the agent's unused memory to the kernel if there is a lot, as there is after a large transfer.
func dropGarbage() {
	samples := []metrics.Sample{
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/objects:bytes"},
		{Name: "/gc/heap/live:bytes"},
	}
	metrics.Read(samples)
	held := samples[0].Value.Uint64() + samples[1].Value.Uint64()
	if held > samples[2].Value.Uint64()+maxSavedGarbage {
		debug.FreeOSMemory()
	}
}
