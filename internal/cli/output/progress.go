package output

import (
	"context"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

const buildPollInterval = 500 * time.Millisecond

// ShowTemplateBuild shows progress on stderr if the server turns out to be building the named template, as it does on a
// built-in template's first use. It does so until the caller calls stop.
func ShowTemplateBuild(ctx context.Context, client *paddock.Client, name string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var poller sync.WaitGroup
	poller.Go(func() { pollTemplateBuild(ctx, client, name) })

	return func() {
		cancel()
		poller.Wait()
	}
}

func pollTemplateBuild(ctx context.Context, client *paddock.Client, name string) {
	var progress buildProgress
	defer progress.finish()

	for {
		select {
		case <-time.After(buildPollInterval):
		case <-ctx.Done():
			return
		}

		template, err := client.Template(ctx, name)
		if err != nil || template.State == "ready" {
			return
		}
		if template.Progress != nil {
			progress.update(template.Name, *template.Progress)
		}
	}
}

// buildProgress redraws a bar on a terminal. Anywhere else it prints a line for each step and each ten percent.
type buildProgress struct {
	started bool
	// bar is nil unless stderr is a terminal.
	bar         *progressbar.ProgressBar
	lastPrinted paddock.Progress
}

func (p *buildProgress) start(template string) {
	p.started = true
	fmt.Fprintf(os.Stderr, "Building the %s template. This takes a few minutes, the first time only.\n", template)
	if IsTerminal(os.Stderr) {
		p.bar = NewTerminalBar(100, progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(true))
	}
}

func (p *buildProgress) update(template string, current paddock.Progress) {
	if !p.started {
		p.start(template)
	}
	if p.bar != nil {
		_ = p.bar.Set(min(int(current.Percent), 99)) // at 100 the bar would clear itself
		p.bar.Describe(Printable(current.Step))
		return
	}

	if current.Step != p.lastPrinted.Step || current.Percent >= p.lastPrinted.Percent+10 {
		p.lastPrinted = current
		filled := int(min(max(current.Percent, 0), 100)) * BarSteps / 100
		fmt.Fprintf(os.Stderr, "%s %3.0f%% %s\n", Bar(filled), current.Percent, Printable(current.Step))
	}
}

func (p *buildProgress) finish() {
	if p.bar != nil {
		_ = p.bar.Finish()
	}
}

// NewTerminalBar returns a progress bar that draws on stderr, and clears itself when it reaches total.
func NewTerminalBar(total int, options ...progressbar.Option) *progressbar.ProgressBar {
	common := []progressbar.Option{
		progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetWidth(24),
		progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionClearOnFinish(),
	}
	return progressbar.NewOptions(total, append(common, options...)...)
}
