package vm

import (
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/wire/guestapi"
)

// DiskLimiter serves guestapi.DisksPath. spool is a file on the spool's disk.
func DiskLimiter(spool *os.File) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var limit guestapi.DiskLimit
		if err := json.NewDecoder(r.Body).Decode(&limit); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		var layerStat, spoolStat unix.Statfs_t
		err := errors.Join(unix.Statfs("/", &layerStat), unix.Fstatfs(int(spool.Fd()), &spoolStat))
		if err == nil {
			err = errors.Join(
				limitDisk("vdb", layerStat, limit.Available, limit.Layer),
				limitDisk("vdc", spoolStat, limit.Available, limit.Spool))
		}
		if err != nil {
			// The guest's root may have hidden /sys. The sandbox must still start, and the host has its own guard.
			slog.Warn("cannot limit the disks", "error", err)
		}
	}
}

// limitDisk has ext4 hold back the free blocks that the host could not store. ext4 counts data that is not yet
// written back as used, and never refuses to write that back.
func limitDisk(device string, stat unix.Statfs_t, spare, onHost int64) error {
	total := int64(stat.Blocks)
	free := int64(stat.Bfree)
	notOnHost := max((total-free)*stat.Bsize-onHost, 0)
	allowed := max(spare-notOnHost, 0) / stat.Bsize
	usual := min(total/50, 4096) // what ext4 holds back by itself
	heldBack := strconv.FormatInt(max(free-allowed, usual), 10)
	if err := os.WriteFile("/sys/fs/ext4/"+device+"/reserved_clusters", []byte(heldBack), 0); err != nil {
		return fmt.Errorf("limit %s: %w", device, err)
	}
	return nil
}
