package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// fewRounds is the number of samples for slow work that has no target. With so few, the p99 is the slowest sample.
const fewRounds = 15

// cooldown is the pause before each sample. The kernel tears down the previous sample's processes in the background,
// and that work must not count toward the next sample.
const cooldown = 150 * time.Millisecond

func verdict(met bool, target string) string {
	if met {
		return target + ": met"
	}
	return target + ": MISSED"
}

// sample does some work, and returns how long the measured part of it took.
type sample func() (time.Duration, error)

// timed returns a sample that measures work. The steps before and afterwards are not measured, and either may be nil.
func timed(before, work, afterwards func() error) sample {
	return func() (took time.Duration, err error) {
		if before != nil {
			err = before()
		}
		time.Sleep(cooldown)
		if err == nil {
			began := time.Now()
			err = work()
			took = time.Since(began)
		}
		if afterwards != nil && err == nil {
			err = afterwards()
		}
		return took, err
	}
}

// after returns a sample that takes another sample after a step that is not measured.
func after(step func() error, take sample) sample {
	return func() (time.Duration, error) {
		if err := step(); err != nil {
			return 0, err
		}
		return take()
	}
}

// judge says whether a median in milliseconds, or its ratio to the baseline's, meets a target.
type judge func(median, ratio float64) string

func atMost(target float64) judge {
	return func(_, ratio float64) string { return verdict(ratio <= target, fmt.Sprintf("at most %gx", target)) }
}

func noTarget(_, _ float64) string { return "" }

// compare measures Paddock against a baseline and adds a row to the table. It alternates between the two samples, so
// that a burst of load on the machine affects both. The first few rounds are a warm-up and do not count.
func (b *bench) compare(rounds int, work string, ours sample, baseline string, theirs sample, judge judge) error {
	warmUp := min(3, (rounds+4)/5)
	var times [2][]float64
	for round := range warmUp + rounds {
		for i, take := range []sample{ours, theirs} {
			took, err := take()
			if err != nil {
				return fmt.Errorf("%s: %w", []string{work, baseline}[i], err)
			}
			if round >= warmUp {
				times[i] = append(times[i], took.Seconds()*1000)
			}
		}
	}

	cell := func(all []float64) string {
		return fmt.Sprintf("%.1f ms (%.1f)", percentile(all, 50), percentile(all, 99))
	}
	median := percentile(times[0], 50)
	ratio := median / percentile(times[1], 50)
	b.row(work, cell(times[0]), baseline, cell(times[1]), fmt.Sprintf("%.2fx", ratio), judge(median, ratio))
	return nil
}

// percentile returns the p-th percentile by the nearest-rank method.
func percentile(all []float64, p float64) float64 {
	return slices.Sorted(slices.Values(all))[int(math.Ceil(p/100*float64(len(all))))-1]
}

// inOrder returns a step that runs the given steps until one fails.
func inOrder(steps ...func() error) func() error {
	return func() error {
		for _, step := range steps {
			if err := step(); err != nil {
				return err
			}
		}
		return nil
	}
}
