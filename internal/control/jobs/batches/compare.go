package batches

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"github.com/paddock-run/paddock/internal/model/apikey"
)

// The ways in which a task's score can differ between two batches.
const (
	Worse  = "worse"
	Better = "better"
	Same   = "same"
	// Unpaired means that the task has no score in one of the batches, or in either.
	Unpaired = "unpaired"
)

// changeOrder is the order in which a comparison lists its tasks.
var changeOrder = []string{Worse, Better, Unpaired, Same}

// scoreTolerance is the difference below which two means count as equal.
const scoreTolerance = 1e-9

// Comparison compares two batches, task by task.
type Comparison struct {
	Before, After *Batch
	Tasks         []TaskComparison
}

// TaskComparison has a task's mean score in each of two batches. A score is nil if none of the task's runs has one.
type TaskComparison struct {
	ID            string
	Before, After *float64
	Change        string
}

// Compare pairs the results that two batches have so far, by the IDs of their tasks.
func (s *Service) Compare(ctx context.Context, caller *apikey.Key, beforeRef, afterRef string) (*Comparison, error) {
	before, beforeScores, err := s.meanScores(ctx, caller, beforeRef)
	if err != nil {
		return nil, err
	}
	after, afterScores, err := s.meanScores(ctx, caller, afterRef)
	if err != nil {
		return nil, err
	}

	inEither := maps.Clone(beforeScores)
	maps.Copy(inEither, afterScores)
	comparison := &Comparison{Before: before, After: after}
	for id := range inEither {
		compared := TaskComparison{ID: id, Before: beforeScores[id], After: afterScores[id]}
		compared.Change = changeBetween(compared.Before, compared.After)
		comparison.Tasks = append(comparison.Tasks, compared)
	}
	slices.SortFunc(comparison.Tasks, func(a, b TaskComparison) int {
		byChange := cmp.Compare(slices.Index(changeOrder, a.Change), slices.Index(changeOrder, b.Change))
		return cmp.Or(byChange, cmp.Compare(a.ID, b.ID))
	})
	return comparison, nil
}

func changeBetween(before, after *float64) string {
	switch {
	case before == nil || after == nil:
		return Unpaired
	case math.Abs(*after-*before) < scoreTolerance:
		return Same
	case *after > *before:
		return Better
	default:
		return Worse
	}
}

// meanScores returns a batch, and the mean score of each task that has a result. The mean is nil for a task that has no
// scored result.
func (s *Service) meanScores(ctx context.Context, caller *apikey.Key, ref string) (*Batch, map[string]*float64, error) {
	batch, err := s.Get(ctx, caller, ref)
	if err != nil {
		return nil, nil, err
	}

	means := map[string]*float64{}
	counts := map[string]float64{}
	err = s.Jobs.ReadLog(ctx, batch, 0, func(_ int64, result Result) error {
		mean := means[result.ID]
		if result.Score != nil {
			if mean == nil {
				mean = new(0.0)
			}
			counts[result.ID]++
			*mean += (*result.Score - *mean) / counts[result.ID]
		}
		means[result.ID] = mean
		return nil
	})
	return batch, means, err
}
