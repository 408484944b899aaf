package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"

	paddock "github.com/paddock-run/paddock/sdk/go"
	builtin "github.com/paddock-run/paddock/templates"
	"github.com/paddock-run/paddock/test/harness"
)

const firstResult = "import pandas as pd; pd.DataFrame({'a': [1, 2, 3]}).a.sum().item()"

func onHost(ctx context.Context, argv ...string) error {
	if out, err := exec.CommandContext(ctx, argv[0], argv[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", argv[0], err, out)
	}
	return nil
}

// evaluate runs code in the sandbox and checks the text of its value.
func evaluate(ctx context.Context, box *paddock.Sandbox, language, code, want string) error {
	cell, err := box.Code(ctx, paddock.CodeRequest{Language: language, Code: code})
	if err == nil && (cell.Error != nil || cell.Value().Text != want) {
		err = fmt.Errorf("the cell gave %q and the error %v", cell.Value().Text, cell.Error)
	}
	return err
}

// hostPython creates a virtual environment on the host, with the code template's version of pandas and only the
// packages that pandas needs. It returns the interpreter's path.
func (b *bench) hostPython(ctx context.Context) (string, error) {
	venv := filepath.Join(b.dir, "python")
	if err := onHost(ctx, "python3", "-m", "venv", venv); err != nil {
		return "", err
	}
	pins, err := builtin.Sources.ReadFile("code/requirements.txt")
	if err != nil {
		return "", err
	}
	pandas := string(regexp.MustCompile(`pandas==\S+`).Find(pins))
	return venv + "/bin/python", onHost(ctx, venv+"/bin/pip", "install", pandas)
}

// cells measures the code interpreter: a new sandbox's first pandas result, and an empty cell in each language.
func (b *bench) cells(ctx context.Context, s *harness.Server) error {
	python, err := b.hostPython(ctx)
	if err != nil {
		return err
	}

	code := paddock.CreateRequest{Template: "code"}
	first := createAnd(ctx, s, code, func(ctx context.Context, box *paddock.Sandbox) error {
		return evaluate(ctx, box, "python", firstResult, "6")
	})
	imported := timed(nil, func() error { return onHost(ctx, python, "-c", "import pandas") }, nil)
	cellRounds := min(*rounds, 2*fewRounds)
	err = b.compare(cellRounds,
		"create to the first pandas result, pool ready", first,
		"import pandas on the host", imported,
		atMost(0.1))
	if err != nil {
		return err
	}

	box, err := s.Client.Create(ctx, code)
	if err != nil {
		return err
	}
	if err := s.AwaitPools(ctx); err != nil {
		return err
	}
	target := func(median, _ float64) string { return verdict(median <= 10, "at most 10 ms") }
	for _, language := range []string{"python", "javascript", "sql", "bash"} {
		empty := timed(nil, func() error { return evaluate(ctx, box, language, "", "") }, nil)
		started := timed(nil, func() error { return onHost(ctx, python, "-c", "") }, nil)
		compareErr := b.compare(cellRounds, "an empty cell, "+language, empty, "python -c '' on the host", started, target)
		err = errors.Join(err, compareErr)
	}
	return err
}
