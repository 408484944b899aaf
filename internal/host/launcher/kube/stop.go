package kube

import (
	"archive/zip"
	"bytes"
	"context"
	"embed"
	"fmt"
	"io"
	"io/fs"
	"time"

	core "k8s.io/api/core/v1"

	"github.com/paddock-run/paddock/internal/host/launcher/kube/pod"
	"github.com/paddock-run/paddock/internal/wire/rpc"
)

const (
	// stopTimeout is how long Stop tries to reach a pod that should be running, before it abandons the pod's journal.
	stopTimeout = 15 * time.Second
	// maxJournalSize bounds the journal that a pod may send, both compressed and uncompressed.
	maxJournalSize = 64 << 20
	// removalGraceSeconds is the grace period with which Remove deletes a pod. The runner has already been stopped, so
	// one second is enough. The short period also tells other replicas that the deletion is not an eviction.
	removalGraceSeconds = 1
)

// noFiles is what Stop returns for a runner whose files cannot be read.
var noFiles embed.FS

// Stop implements launcher.Launcher. If the pod cannot be reached, Stop returns no files, and relies on the kubelet or
// on the pod's deadline to stop the runner.
func (l *Launcher) Stop(ctx context.Context, id string) (fs.FS, error) {
	start := time.Now()
	for {
		p, deleted, err := l.findPod(ctx, id)
		if err != nil || deleted || l.isRemoved(p) {
			return nil, err
		}
		files, err := l.requestStop(ctx, id)
		if err == nil || ctx.Err() != nil {
			return files, err
		}

		// The watch may be behind, so the reason for the failure comes from Kubernetes itself.
		if current, err := l.api.getPod(ctx, id); err == nil {
			if current == nil || hasRemovalMark(current) {
				return nil, nil //nolint:nilnil // a concurrent call has just taken the files and removed the runner
			}
			if !isReady(current) {
				return noFiles, nil
			}
		}
		if time.Since(start) > stopTimeout {
			return noFiles, nil
		}
		time.Sleep(stopPollInterval)
	}
}

// requestStop tells a pod to kill its runner, and returns the journal that the pod sends back as a zip archive.
func (l *Launcher) requestStop(ctx context.Context, id string) (fs.FS, error) {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	body, err := rpc.PostJSON(ctx, l.podClient, podPeer, podURL(id, pod.RouteStop), struct{}{})
	if err != nil {
		return nil, err
	}
	defer body.Close()

	content, err := io.ReadAll(io.LimitReader(body, maxJournalSize))
	if err != nil {
		return nil, fmt.Errorf("receive the runner's journal: %w", err)
	}
	archive, err := zip.NewReader(bytes.NewReader(content), int64(len(content)))
	if err != nil {
		return nil, fmt.Errorf("open the runner's journal: %w", err)
	}

	// The pod may have been compromised. Capping each size keeps the sum from overflowing.
	var total uint64
	for _, file := range archive.File {
		total += min(file.UncompressedSize64, maxJournalSize)
		if total >= maxJournalSize {
			return noFiles, nil
		}
	}
	return archive, nil
}

// Remove implements launcher.Launcher. Kubernetes deletes the pod's Secret together with the pod.
func (l *Launcher) Remove(ctx context.Context, id string) error {
	if err := l.api.deletePod(ctx, id, removalGraceSeconds); err != nil {
		return err
	}
	l.tracker.markRemoved(id)

	// Telling the pod to exit is only a shortcut. The kubelet would take two seconds to stop it.
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	if body, err := rpc.PostJSON(ctx, l.podClient, podPeer, podURL(id, pod.RouteExit), struct{}{}); err == nil {
		_ = body.Close()
	}
	return nil
}

// isRemoved reports whether any replica has called Remove for a pod, which may still exist for a moment afterwards.
func (l *Launcher) isRemoved(p *core.Pod) bool {
	return l.tracker.wasRemoved(p.Name) || hasRemovalMark(p)
}

// hasRemovalMark reports whether a pod is being deleted with the grace period that Remove uses, or a shorter period.
func hasRemovalMark(p *core.Pod) bool {
	return p.DeletionGracePeriodSeconds != nil && *p.DeletionGracePeriodSeconds <= removalGraceSeconds
}
