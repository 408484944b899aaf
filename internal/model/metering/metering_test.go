package metering

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestCost(t *testing.T) {
	prices, err := ParsePrices([]string{
		"cpu=$3.6", "memory=60/min", "storage=730/month", "GPU=2/s", "egress=8",
		"input=3", "output=15", "output:Big=75", "output:big-mini=5", "cached:big=0.5",
	})
	require.NoError(t, err)
	require.False(t, prices.IsFree())

	tokens := Amounts{Tokens: Tokens{Input: 3e6, Cached: 2e6, Output: 1e6}}
	for _, test := range []struct {
		used  Amounts
		model string
		want  float64
	}{
		{used: Amounts{CPU: 1000}, want: 1},
		{used: Amounts{Memory: 2}, want: 2},
		{used: Amounts{Storage: 3600}, want: 1},
		{used: Amounts{GPU: 2}, want: 4},
		{used: Amounts{Egress: GiB / 2}, want: 4},
		{used: tokens, model: "other", want: 9 + 15},
		{used: tokens, model: "BIG-2", want: 3 + 1 + 75},
		{used: tokens, model: "big-mini-2", want: 3 + 1 + 5},
	} {
		require.InDelta(t, test.want, prices.Cost(test.used, test.model), 1e-9, test)
	}
}

func TestParsePricesNamesTheInvalidPrice(t *testing.T) {
	for _, text := range []string{
		"cpu", "cpu=", "cpu=-1", "cpu=NaN", "cpu=inf", "cpu=1,5",
		"cpu=1/week", "disk=1", "input=1/h", "egress=1/h", "cpu:x=1",
	} {
		_, err := ParsePrices([]string{text})
		require.ErrorContains(t, err, text)
	}
}

func TestPeriodStartsInUTC(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	for period, want := range map[string]string{
		Day:   "2026-02-28",
		Month: "2026-02-01",
		"":    "2026-02-01",
		Total: "0001-01-01",
	} {
		require.Equal(t, want+" 00:00:00", Quota{Period: period}.PeriodStart(now).Format(time.DateTime))
	}
}
