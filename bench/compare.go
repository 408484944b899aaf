package main

import (
	"fmt"
	"math"
	"slices"
	"time"
)

// fewRounds is the rounds of work that is slow and has no target. Its p99 is its slowest.
const fewRounds = 15

// settle lets the kernel finish tearing down the last sample, which it does in the background.
const settle = 150 * time.Millisecond

func verdict(met bool, target string) string {
	if met {
		return target + ": met"
	}
	return target + ": MISSED"
}

// sample does some work, and returns how long the measured part of it took.
type sample func() (time.Duration, error)

// timed measures work, after before and ahead of after. Either may be nil.
func timed(before, work, after func() error) sample {
	return func() (took time.Duration, err error) {
		if before != nil {
			err = before()
		}
		time.Sleep(settle)
		if err == nil {
			began := time.Now()
			err = work()
			took = time.Since(began)
		}
		if after != nil && err == nil {
			err = after()
		}
		return took, err
	}
}

// judge says whether a median in milliseconds, or its ratio to the baseline's, meets a target.
type judge func(median, ratio float64) string

func atMost(target float64) judge {
	return func(_, ratio float64) string { return verdict(ratio <= target, fmt.Sprintf("at most %gx", target)) }
}

func noTarget(_, _ float64) string { return "" }

// compare takes the samples in turn, so that a busy spell on the machine hits both. The first few only warm up.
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

// percentile goes by the nearest rank.
func percentile(all []float64, p float64) float64 {
	return slices.Sorted(slices.Values(all))[int(math.Ceil(p/100*float64(len(all))))-1]
}
