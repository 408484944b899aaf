package batches

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
	paddock "github.com/paddock-run/paddock/sdk/go"
)

// The ways in which a task can differ, in the order that they are listed.
const (
	Worse    = "worse"
	Better   = "better"
	Same     = "same"
	Unpaired = "unpaired"
)

// Comparison is of two batches, by each task's mean score.
type Comparison struct {
	Before, After *Batch
	Tasks         []paddock.TaskComparison
}

// Compare pairs the results that two batches have so far by their tasks' IDs.
func (s *Service) Compare(ctx context.Context, caller *apikey.Key, before, after string) (c *Comparison, err error) {
	c = &Comparison{}
	var was, now map[string]*float64
	if c.Before, was, err = s.scores(ctx, caller, before); err != nil {
		return nil, err
	} else if c.After, now, err = s.scores(ctx, caller, after); err != nil {
		return nil, err
	}
	ids := maps.Clone(was)
	maps.Copy(ids, now)
	for id := range ids {
		t := paddock.TaskComparison{ID: id, Before: was[id], After: now[id], Change: Worse}
		switch {
		case t.Before == nil || t.After == nil:
			t.Change = Unpaired
		case math.Abs(*t.After-*t.Before) < 1e-9:
			t.Change = Same
		case *t.After > *t.Before:
			t.Change = Better
		}
		c.Tasks = append(c.Tasks, t)
	}
	order := []string{Worse, Better, Unpaired, Same}
	slices.SortFunc(c.Tasks, func(a, b paddock.TaskComparison) int {
		return cmp.Or(slices.Index(order, a.Change)-slices.Index(order, b.Change), cmp.Compare(a.ID, b.ID))
	})
	return c, nil
}

// scores has nil for a task none of whose runs has one.
func (s *Service) scores(ctx context.Context, caller *apikey.Key, ref string) (*Batch, map[string]*float64, error) {
	batch, err := s.Get(ctx, caller, ref)
	if err != nil {
		return nil, nil, err
	}
	means := map[string]*float64{}
	counts := map[string]float64{}
	err = s.Book.Read(ctx, batch, 0, func(_ int64, r paddock.TaskResult) error {
		mean := means[r.ID]
		if r.Score != nil {
			mean = cmp.Or(mean, new(0.0))
			counts[r.ID]++
			*mean += (*r.Score - *mean) / counts[r.ID]
		}
		means[r.ID] = mean
		return nil
	})
	return batch, means, err
}
