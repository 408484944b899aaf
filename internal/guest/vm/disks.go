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

// DiskLimitHandler serves guestapi.DisksPath. spool is any open file on the spool's disk.
func DiskLimitHandler(spool *os.File) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var limit guestapi.DiskLimit
		if err := json.NewDecoder(r.Body).Decode(&limit); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		if err := limitDisks(spool, limit); err != nil {
			// The guest's root user may have hidden /sys. The sandbox must still start, and the host suspends a guest
			// that exceeds the limit.
			slog.Warn("cannot limit the disks", "error", err)
		}
	}
}

func limitDisks(spool *os.File, limit guestapi.DiskLimit) error {
	var layerStat, spoolStat unix.Statfs_t
	if err := unix.Statfs("/", &layerStat); err != nil {
		return fmt.Errorf("measure the layer's disk: %w", err)
	}
	if err := unix.Fstatfs(int(spool.Fd()), &spoolStat); err != nil {
		return fmt.Errorf("measure the spool's disk: %w", err)
	}
	layerErr := limitDisk(layerDisk, layerStat, limit.Available, limit.Layer)
	spoolErr := limitDisk(spoolDisk, spoolStat, limit.Available, limit.Spool)
	return errors.Join(layerErr, spoolErr)
}

// limitDisk makes ext4 reserve the free blocks that the host could not store, so that a write fails with ENOSPC before
// it is acknowledged. Data that has been acknowledged is safe: ext4 counts it as used, and always writes it back.
//
// available is how many more bytes the host will store, and onHost is how many it stores of this disk already.
func limitDisk(device string, stat unix.Statfs_t, available, onHost int64) error {
	totalBlocks := int64(stat.Blocks)
	freeBlocks := int64(stat.Bfree)
	awaitingWriteback := max((totalBlocks-freeBlocks)*stat.Bsize-onHost, 0)
	allowedBlocks := max(available-awaitingWriteback, 0) / stat.Bsize

	ext4Default := min(totalBlocks/50, 4096)
	reserved := strconv.FormatInt(max(freeBlocks-allowedBlocks, ext4Default), 10)
	if err := os.WriteFile("/sys/fs/ext4/"+device+"/reserved_clusters", []byte(reserved), 0); err != nil {
		return fmt.Errorf("limit %s: %w", device, err)
	}
	return nil
}
