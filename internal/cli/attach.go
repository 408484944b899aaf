package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/term"

	paddock "github.com/paddock-run/paddock/sdk/go"
)

// attach runs a command as if it were local: its streams, its terminal and its
// signals are this process's. With --json the output is collected instead.
func (a *app) attach(ctx context.Context, box *paddock.Sandbox, flags *commandFlags) (*paddock.CommandInfo, error) {
	return a.attachTo(ctx, box, flags, paddock.StreamOptions{Stdout: os.Stdout, Stderr: os.Stderr})
}

// attachTo is attach with other writers for the output. The command is killed if a write fails.
func (a *app) attachTo(
	ctx context.Context, box *paddock.Sandbox, flags *commandFlags, output paddock.StreamOptions,
) (*paddock.CommandInfo, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	signals := make(chan os.Signal, 8)
	signal.Notify(signals, append(endingSignals, syscall.SIGWINCH)...)
	defer signal.Stop(signals)
	surviveClosedPipes()

	started := make(chan *paddock.Command, 1)
	go forward(ctx, cancel, signals, started, flags.terminal)
	command, err := box.Start(ctx, flags.build())
	if err != nil {
		return nil, err
	}
	started <- command
	if stdin := int(os.Stdin.Fd()); flags.terminal && flags.interactive && term.IsTerminal(stdin) {
		if state, err := term.MakeRaw(stdin); err == nil {
			defer term.Restore(stdin, state) //nolint:errcheck // nothing more could be done
		}
	}
	if flags.interactive {
		go pumpStdin(ctx, cancel, command)
	}
	if a.json {
		return command.Wait(ctx)
	}
	ended, err := command.Stream(ctx, output)
	if _, lost := errors.AsType[*paddock.ConnectionError](err); lost {
		return nil, fmt.Errorf("%w; the command %s may still be running", err, command.ID)
	} else if err != nil {
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		_ = command.Kill(limited)
	}
	if errors.Is(err, syscall.EPIPE) {
		err = exitBrokenPipe
	}
	return ended, err
}

// forward passes the first signal on to the command, kills it at the second,
// and gives up on it at the third.
func forward(ctx context.Context, cancel context.CancelCauseFunc, signals <-chan os.Signal, started <-chan *paddock.Command, terminal bool) {
	var command *paddock.Command
	var pending []paddock.SignalRequest
	for count := 0; ; {
		select {
		case <-ctx.Done():
			return
		case command = <-started:
		case received := <-signals:
			number := int(received.(syscall.Signal)) //nolint:errcheck // on Linux it is
			if received == syscall.SIGWINCH {
				if command != nil && terminal {
					_ = command.Resize(ctx, terminalSize()) // it may have ended
				}
				continue
			}
			count++
			switch count {
			case 1:
				pending = append(pending, paddock.SignalRequest{Signal: strconv.Itoa(number)})
			case 2:
				pending = append(pending, paddock.SignalRequest{Signal: "KILL"})
			default:
				cancel(exitStatus(128 + number))
			}
		}
		for ; command != nil && len(pending) > 0; pending = pending[1:] {
			go command.Signal(ctx, pending[0]) //nolint:errcheck // the stream reports a lost sandbox
		}
	}
}

func pumpStdin(ctx context.Context, cancel context.CancelCauseFunc, command *paddock.Command) {
	stdin := command.Stdin(ctx)
	_, err := io.CopyBuffer(stdin, struct{ io.Reader }{os.Stdin}, make([]byte, 1<<20))
	if err == nil {
		err = stdin.Close()
	}
	// A command need not read all its input. Any other failure would leave it with a part.
	if code := paddock.ErrorCode(err); err != nil && code != "command_ended" && command.PID != 0 {
		cancel(fmt.Errorf("cannot pass stdin on: %w", err))
	}
}

func terminalSize() paddock.TerminalSize {
	for _, f := range []*os.File{os.Stdout, os.Stderr, os.Stdin} {
		if cols, rows, err := term.GetSize(int(f.Fd())); err == nil {
			return paddock.TerminalSize{Cols: uint16(cols), Rows: uint16(rows)}
		}
	}
	return paddock.TerminalSize{}
}

// finish reports how a command ended, and makes its status this process's.
func (a *app) finish(ended *paddock.CommandInfo, err error) error {
	if err != nil {
		return err
	}
	if err := a.print(ended); err != nil {
		return err
	}
	if ended.Notice != "" && !a.json {
		fmt.Fprintln(os.Stderr, "paddock:", ended.Notice)
	}
	if ended.ExitCode != nil && !ended.OK() {
		return exitStatus(*ended.ExitCode)
	}
	return nil
}
