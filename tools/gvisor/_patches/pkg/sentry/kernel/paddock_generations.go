package kernel

import (
	"gvisor.dev/gvisor/pkg/sentry/fsimpl/tmpfs"
	"gvisor.dev/gvisor/pkg/sentry/mm"
	"gvisor.dev/gvisor/pkg/sentry/pgalloc"
)

// WriteGenerations moves what has changed since the last checkpoint into new generations, so that a checkpoint has
// little left to save. The kernel must be paused. After an error it can go on running, and may use some of the files.
func (k *Kernel) WriteGenerations(files [pgalloc.GenerationClasses]pgalloc.GenerationFile) error {
	freezer, err := pgalloc.NewFreezer(pgalloc.ProcessMemory, files[pgalloc.ProcessMemory])
	if err != nil {
		return err
	}
	if err := mm.FreezePrivateMemory(k.memoryManagers(), freezer); err != nil {
		return err
	}

	filesystems := k.vfs.GetFilesystems()
	defer func() {
		for _, fs := range filesystems {
			fs.DecRef(k.SupervisorContext())
		}
	}()
	return tmpfs.FreezeDisks(filesystems, files[pgalloc.FileContent], files[pgalloc.DirectoryRecords])
}

// memoryManagers returns the address spaces whose memory is worth sharing. The guest agent's is not: it is small, and
// the agent writes to most of it as soon as it runs, which costs far more page by page than in one copy.
func (k *Kernel) memoryManagers() []*mm.MemoryManager {
	k.tasks.mu.RLock()
	defer k.tasks.mu.RUnlock()

	var managers []*mm.MemoryManager
	seen := map[*mm.MemoryManager]bool{}
	for t := range k.tasks.Root.tids {
		if manager := t.image.MemoryManager; manager != nil && !seen[manager] && t.tg != k.globalInit {
			seen[manager] = true
			managers = append(managers, manager)
		}
	}
	return managers
}
