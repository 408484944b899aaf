package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/paddock-run/paddock/internal/storage/image"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// showBuild shows a template's build, if there turns out to be one, until stop is called.
func showBuild(ctx context.Context, client *paddock.Client, name string) (stop func()) {
	name = cmp.Or(name, image.Default)
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		var display *buildDisplay
		defer func() { display.finish() }()
		for {
			select {
			case <-time.After(500 * time.Millisecond):
			case <-ctx.Done():
				return
			}
			t, err := client.Template(ctx, name)
			if err != nil || t.State == "ready" {
				return
			}
			if t.Progress != nil && display == nil {
				display = newBuildDisplay(t.Name)
			}
			if t.Progress != nil {
				display.update(*t.Progress)
			}
		}
	})
	return func() {
		cancel()
		watching.Wait()
	}
}

// buildDisplay is a bar that is redrawn on a terminal, and a line now and then in a log.
type buildDisplay struct {
	bar  *progressbar.ProgressBar
	last paddock.Progress
}

func newBuildDisplay(name string) *buildDisplay {
	fmt.Fprintf(os.Stderr, "Building the %s template. This takes a few minutes, once.\n", name)
	if !term.IsTerminal(int(os.Stderr.Fd())) {
		return &buildDisplay{}
	}
	return &buildDisplay{bar: progressbar.NewOptions(100,
		progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetWidth(24), progressbar.OptionShowDescriptionAtLineEnd(),
		progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(true), progressbar.OptionClearOnFinish())}
}

func (d *buildDisplay) update(p paddock.Progress) {
	if d.bar != nil {
		_ = d.bar.Set(min(int(p.Percent), 99))
		d.bar.Describe(printable(p.Step))
	} else if p.Step != d.last.Step || p.Percent >= d.last.Percent+10 {
		d.last = p
		fmt.Fprintf(os.Stderr, "[%-20s] %3.0f%% %s\n", strings.Repeat("#", int(min(max(p.Percent, 0), 100))/5), p.Percent, printable(p.Step))
	}
}

func (d *buildDisplay) finish() {
	if d != nil && d.bar != nil {
		_ = d.bar.Finish()
	}
}
