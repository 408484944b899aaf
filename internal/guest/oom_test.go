package guest

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestChooseVictimsKillsOnlyForMemoryThatIsStillHeld(t *testing.T) {
	const shell, hog, other = 1, 2, 3
	const limit = 256
	for name, test := range map[string]struct {
		resident       map[int]int64
		held, reported int64
		want           []int
	}{
		"one process is over the limit": {
			resident: map[int]int64{shell: 5, hog: 300}, held: 310, reported: 60, want: []int{hog},
		},
		"the host has not reclaimed a dead process's pages": {
			resident: map[int]int64{shell: 5}, held: 10, reported: 60,
		},
		"unreclaimed pages, and a new process that is still small": {
			resident: map[int]int64{shell: 5, hog: 20}, held: 30, reported: 80,
		},
		"unreclaimed pages, and a new process that is over the limit": {
			resident: map[int]int64{shell: 5, hog: 270}, held: 280, reported: 330, want: []int{hog},
		},
		"the guest kernel's count lags": {
			resident: map[int]int64{shell: 5, hog: 300}, held: 100, reported: 60, want: []int{hog},
		},
		"one victim is not enough": {
			resident: map[int]int64{shell: 5, hog: 300, other: 290}, held: 600, reported: 350, want: []int{hog, other},
		},
		"a tmpfs holds half of the memory": {
			resident: map[int]int64{shell: 5, hog: 150}, held: 290, reported: 40, want: []int{hog},
		},
		"a zombie has no memory to free": {
			resident: map[int]int64{other: 0}, held: 290, reported: 40,
		},
	} {
		require.Equal(t, test.want, chooseVictims(test.resident, test.held, limit, test.reported), name)
	}
}
