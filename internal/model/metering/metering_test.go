package metering

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPrices(t *testing.T) {
	p, err := ParsePrices([]string{"cpu=$3.6", "memory=60/min", "storage=730/month", "GPU=2/s", "egress=8", "input=3", "output=15", "output:Big=75", "output:big-mini=5", "cached:big=0.5"})
	require.NoError(t, err)
	require.False(t, p.IsFree())
	million := Tokens{Input: 3e6, Cached: 2e6, Output: 1e6}
	for _, c := range []struct {
		used  Amounts
		model string
		cost  float64
	}{
		{Amounts{CPU: 1000}, "", 1}, {Amounts{Memory: 2}, "", 2}, {Amounts{Storage: 3600}, "", 1}, {Amounts{GPU: 2}, "", 4}, {Amounts{Egress: GiB / 2}, "", 4},
		{Amounts{Tokens: million}, "other", 9 + 15}, {Amounts{Tokens: million}, "BIG-2", 3 + 1 + 75}, {Amounts{Tokens: million}, "big-mini-2", 3 + 1 + 5},
	} {
		require.InDelta(t, c.cost, p.Cost(c.used, c.model), 1e-9, c)
	}
	for _, text := range []string{"cpu", "cpu=", "cpu=-1", "cpu=NaN", "cpu=inf", "cpu=1/week", "disk=1", "input=1/h", "egress=1/h", "cpu:x=1", "cpu=1,5"} {
		_, err := ParsePrices([]string{text})
		require.ErrorContains(t, err, text)
	}
}

func TestAPeriodBeginsInUTC(t *testing.T) {
	now := time.Date(2026, 3, 1, 0, 30, 0, 0, time.FixedZone("", 3600))
	for period, want := range map[string]string{Day: "2026-02-28", Month: "2026-02-01", "": "2026-02-01", Total: "0001-01-01"} {
		require.Equal(t, want+" 00:00:00", Quota{Period: period}.PeriodStart(now).Format(time.DateTime))
	}
}
