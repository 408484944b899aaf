package clientcmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/paddock-run/paddock/internal/cli/exit"
	"github.com/paddock-run/paddock/internal/cli/output"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

const (
	// maxSummaryRows limits the table that ends a followed batch. `paddock batch show` has every row.
	maxSummaryRows   = 40
	waitPollInterval = 3 * time.Second
)

// followBatch prints a batch's results until it finishes, and then its summary. A signal stops the following and leaves
// the batch running.
func followBatch(ctx context.Context, client *paddock.Client, batch *paddock.Batch, outputs batchOutputs) error {
	ctx, stop := exit.Interruptible(ctx)
	defer stop()

	progress := &batchProgress{results: outputs.resultWriter(), total: batch.Total, counts: map[string]int{}}
	fmt.Fprintf(os.Stderr, "Following batch %s.\n", batch.ID)
	if output.IsTerminal(os.Stderr) {
		progress.bar = output.NewTerminalBar(batch.Total,
			progressbar.OptionShowCount(), progressbar.OptionSetRenderBlankState(true))
	}
	go progress.reportWaits(ctx, client, batch.ID)

	summary := batchSummary{}
	finished, err := client.FollowBatch(ctx, batch.ID, 0, func(result paddock.TaskResult) error {
		summary.add(result)
		return progress.print(result)
	})
	if ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "\nThe batch is still running. Follow it with `paddock batch results -f %s`, "+
			"or stop it with `paddock batch cancel %[1]s`.\n", batch.ID)
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}

	_ = summary.write(os.Stderr, finished, maxSummaryRows) // there is nowhere to report that stderr is closed
	if err := outputs.download(ctx, client, finished); err != nil {
		return err
	}
	if finished.State != paddock.BatchCompleted || finished.Counts[paddock.TaskError] > 0 {
		return exit.Failure
	}
	return nil
}

// batchProgress prints results, and shows progress on stderr: a bar on a terminal, and elsewhere a line for each tenth.
type batchProgress struct {
	// mu keeps the messages of reportWaits from mixing with the other output.
	mu      sync.Mutex
	results io.Writer
	// bar is nil unless stderr is a terminal.
	bar   *progressbar.ProgressBar
	total int
	// counts has the number of results so far, by status.
	counts map[string]int
}

func (p *batchProgress) print(result paddock.TaskResult) error {
	p.mu.Lock()
	defer p.mu.Unlock()

	p.counts[result.Status]++
	if p.bar != nil {
		_ = p.bar.Clear()
	}
	err := output.WriteJSONLine(p.results, result)
	p.show(int(result.Number))
	return err
}

func (p *batchProgress) show(done int) {
	if p.bar != nil {
		p.bar.Describe(formatCounts(p.counts))
		_ = p.bar.Set(done)
		return
	}

	if newTenth := done*10/p.total > (done-1)*10/p.total; newTenth {
		bar := output.Bar(done * output.BarSteps / p.total)
		fmt.Fprintf(os.Stderr, "%s %d/%d %s\n", bar, done, p.total, formatCounts(p.counts))
	}
}

// reportWaits prints each new reason for which the batch's tasks cannot start, such as a quota, until ctx is done.
func (p *batchProgress) reportWaits(ctx context.Context, client *paddock.Client, batchID string) {
	ticker := time.NewTicker(waitPollInterval)
	defer ticker.Stop()

	lastReason := ""
	for {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}

		batch, err := client.Batch(ctx, batchID)
		if err != nil || batch.Waiting == "" || batch.Waiting == lastReason {
			continue
		}
		lastReason = batch.Waiting
		p.mu.Lock()
		fmt.Fprintln(os.Stderr, "\rSome tasks are waiting:", output.Printable(batch.Waiting))
		p.mu.Unlock()
	}
}
