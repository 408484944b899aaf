package guest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyMemoryThatIsStillHeldCostsAProcessItsLife(t *testing.T) {
	const shell, hog, other, limit = 1, 2, 3, 256
	for name, c := range map[string]struct {
		resident       map[int]int64
		held, reported int64
		want           []int
	}{
		"a hog": {map[int]int64{shell: 5, hog: 300}, 310, 60, []int{hog}},

		"the host has not taken back a dead hog's pages": {map[int]int64{shell: 5}, 10, 60, nil},
		"and the next hog has only just started":         {map[int]int64{shell: 5, hog: 20}, 30, 80, nil},
		"and the next hog has passed the limit":          {map[int]int64{shell: 5, hog: 270}, 280, 330, []int{hog}},

		"the guest kernel's count lags":  {map[int]int64{shell: 5, hog: 300}, 100, 60, []int{hog}},
		"one victim is not enough":       {map[int]int64{shell: 5, hog: 300, other: 290}, 600, 350, []int{hog, other}},
		"a tmpfs holds half":             {map[int]int64{shell: 5, hog: 150}, 290, 40, []int{hog}},
		"a zombie has nothing to return": {map[int]int64{other: 0}, 290, 40, nil},
	} {
		require.Equal(t, c.want, chooseVictims(c.resident, c.held, limit, c.reported), name)
	}
}
