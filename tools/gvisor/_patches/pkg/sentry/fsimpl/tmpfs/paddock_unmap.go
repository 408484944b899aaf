package tmpfs

// noteUnmapped advances the change time when a writable shared mapping of the file ends. gVisor does not track writes
// through a mapping, so otherwise a program could modify a file and leave nothing for a snapshot to find.
//
// The caller holds mapsMu, which orders after inode.mu, so this cannot use touchCtime.
func (rf *regularFile) noteUnmapped() {
	rf.inode.ctime.Store(rf.inode.fs.clock.Now().Nanoseconds())
}
