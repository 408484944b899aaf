package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

var taskStatuses = []string{paddock.TaskPassed, paddock.TaskFailed, paddock.TaskTimedOut, paddock.TaskError, paddock.TaskCancelled, paddock.TaskSkipped}

// summary adds up results by task.
type summary struct{ tasks map[string]*tally }

type tally struct {
	id, note             string
	counts               map[string]int
	runs, scored, tokens int64
	scores, cost         float64
	took                 paddock.Duration
}

func (s *summary) add(r paddock.TaskResult) {
	if s.tasks == nil {
		s.tasks = map[string]*tally{}
	}
	t := cmp.Or(s.tasks[r.ID], &tally{id: r.ID, counts: map[string]int{}})
	s.tasks[r.ID] = t
	t.note = cmp.Or(t.note, r.Error, strings.Join(r.Missing, "; "))
	t.runs = t.runs + 1
	t.tokens = t.tokens + r.Tokens.Input + r.Tokens.Output
	t.cost = t.cost + r.Cost
	t.took = t.took + r.Duration
	t.counts[r.Status]++
	if r.Score != nil {
		t.scored = t.scored + 1
		t.scores = t.scores + *r.Score
	}
}

func describeCounts(counts map[string]int) string {
	var parts []string
	for _, status := range taskStatuses {
		if counts[status] > 0 {
			parts = append(parts, fmt.Sprint(counts[status], " ", strings.ReplaceAll(status, "_", " ")))
		}
	}
	return strings.Join(parts, ", ")
}

// write has up to limit rows, with those that did not always pass first.
func (s *summary) write(w io.Writer, b *paddock.Batch, limit int) error {
	var tasks []*tally
	for _, t := range s.tasks {
		tasks = append(tasks, t)
	}
	passed := func(t *tally) int { return t.counts[paddock.TaskPassed] / int(t.runs) }
	slices.SortFunc(tasks, func(x, y *tally) int { return cmp.Or(passed(x)-passed(y), cmp.Compare(x.id, y.id)) })
	rows := [][]string{strings.Fields("TASK RESULT SCORE TIME TOKENS COST NOTE")}
	for _, t := range tasks[:min(len(tasks), limit)] {
		var mean *float64
		if t.scored > 0 {
			mean = new(t.scores / float64(t.scored))
		}
		took := (time.Duration(t.took) / time.Duration(t.runs)).Round(100 * time.Millisecond)
		rows = append(rows, []string{shorten(t.id, 60), describeCounts(t.counts), score(mean), took.String(), fmt.Sprint(t.tokens), money(t.cost), shorten(t.note, 80)})
	}
	if err := writeTable(w, rows); err != nil {
		return err
	} else if len(tasks) > limit {
		fmt.Fprintf(w, "… and %d more; see `paddock batch show %s`.\n", len(tasks)-limit, b.ID)
	}
	if b.Waiting != "" {
		fmt.Fprintln(w, "It is held up:", printable(b.Waiting))
	}
	_, err := fmt.Fprintf(w, "\n%s %s, with %d of %d results: %s. Score %s; tokens %s; cost %s.\n",
		cmp.Or(b.Name, b.ID), strings.ReplaceAll(b.State, "_", " "), b.Done, b.Total,
		printable(describeCounts(b.Counts)), cmp.Or(score(b.Score), "none"), describeTokens(b.Tokens), money(b.Cost))
	return err
}

// batchDisplay is a bar on a terminal, and a line for each tenth in a log.
type batchDisplay struct {
	mu      sync.Mutex
	stdout  io.Writer
	bar     *progressbar.ProgressBar
	total   int
	counts  map[string]int
	waiting string
}

func (d *batchDisplay) show(r paddock.TaskResult) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.counts[r.Status]++
	if d.bar != nil {
		_ = d.bar.Clear()
	}
	err := writeLine(d.stdout, r)
	if done := int(r.Number); d.bar != nil {
		d.bar.Describe(describeCounts(d.counts))
		_ = d.bar.Set(done)
	} else if done*10/d.total > (done-1)*10/d.total {
		fmt.Fprintf(os.Stderr, "[%-20s] %d/%d %s\n", strings.Repeat("#", done*20/d.total), done, d.total, describeCounts(d.counts))
	}
	return err
}

// explainWaits says what holds the batch up, whenever something new does.
func (d *batchDisplay) explainWaits(ctx context.Context, client *paddock.Client, id string) {
	for ticker := time.NewTicker(3 * time.Second); ; {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
		if b, err := client.Batch(ctx, id); err == nil && b.Waiting != "" && b.Waiting != d.waiting {
			d.mu.Lock()
			d.waiting = b.Waiting
			fmt.Fprintln(os.Stderr, "\rSome tasks wait:", printable(b.Waiting))
			d.mu.Unlock()
		}
	}
}

// watchBatch follows a batch until it ends. A signal leaves it running.
func (a *app) watchBatch(ctx context.Context, client *paddock.Client, batch *paddock.Batch, out batchOutputs) error {
	ctx, stop := interruptible(ctx)
	defer stop()
	d := &batchDisplay{stdout: out.stdout(), total: batch.Total, counts: map[string]int{}}
	s := &summary{}
	fmt.Fprintf(os.Stderr, "The batch is %s.\n", batch.ID)
	if term.IsTerminal(int(os.Stderr.Fd())) {
		d.bar = progressbar.NewOptions(batch.Total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(24), progressbar.OptionShowCount(),
			progressbar.OptionShowDescriptionAtLineEnd(), progressbar.OptionClearOnFinish(), progressbar.OptionSetRenderBlankState(true))
	}
	go d.explainWaits(ctx, client, batch.ID)
	ended, err := client.FollowBatch(ctx, batch.ID, 0, func(r paddock.TaskResult) error {
		s.add(r)
		return d.show(r)
	})
	if ctx.Err() != nil {
		fmt.Fprintf(os.Stderr, "\nThe batch goes on. Follow it with `paddock batch results -f %s`, or stop it with `paddock batch cancel %[1]s`.\n", batch.ID)
		return context.Cause(ctx)
	} else if err != nil {
		return err
	}
	_ = s.write(os.Stderr, ended, 40) // there is nowhere to report that stderr is closed
	if err := out.fetch(ctx, client, ended); err != nil {
		return err
	} else if ended.State != paddock.BatchCompleted || ended.Counts[paddock.TaskError] > 0 {
		return exitStatus(exitFailure)
	}
	return nil
}
