package process

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestFindIdle(t *testing.T) {
	type files = map[int]string
	const first, second, third = 10, 11, 12
	program := func(parent int, open files) *processState {
		return &processState{parent: parent, files: open, argv: []string{"program"}}
	}
	server := func(parent int, open files) *processState {
		return &processState{parent: parent, files: open, argv: []string{"server"}, listening: true}
	}
	inTerminal := func(argv ...string) *processState {
		return &processState{parent: agentPID, argv: argv, foreground: true}
	}

	for name, test := range map[string]struct {
		all       processSet
		kernels   []int
		residents []int
		wantBusy  []int
	}{
		"a detached job": {
			all:      processSet{first: program(agentPID, nil)},
			wantBusy: []int{first},
		},
		"a shell at a prompt": {
			all: processSet{first: inTerminal("-bash", "-i")},
		},
		"a script in a terminal": {
			all:      processSet{first: inTerminal("bash", "job.sh")},
			wantBusy: []int{first},
		},
		"a job and a server started by one shell": {
			all:      processSet{first: program(agentPID, nil), second: server(first, nil), third: program(first, nil)},
			wantBusy: []int{third},
		},
		"the reader of a server's output": {
			all: processSet{
				first:  server(agentPID, files{stdout: "pipe:[1]"}),
				second: program(agentPID, files{stdin: "pipe:[1]"}),
			},
		},
		"the reader of a job's output": {
			all: processSet{
				first:  program(agentPID, files{stdout: "pipe:[1]"}),
				second: program(agentPID, files{stdin: "pipe:[1]"}),
			},
			wantBusy: []int{first, second},
		},
		"a tool that a coding agent talks to": {
			all: processSet{
				first:  program(agentPID, files{7: "pipe:[1]"}),
				second: program(first, files{stdin: "pipe:[1]"}),
			},
			residents: []int{first},
		},
		"a coding agent behind a launcher, and a job that it has started": {
			all: processSet{
				first:  program(agentPID, files{stdin: "pipe:[1]"}),
				second: program(first, files{stdin: "pipe:[1]", 5: "pipe:[2]"}),
				third:  program(second, files{stdin: "/dev/null", stdout: "pipe:[2]"}),
			},
			residents: []int{first},
			wantBusy:  []int{third},
		},
		"a job that has inherited a kernel's pipe": {
			all: processSet{
				first:  program(agentPID, files{3: "pipe:[1]"}),
				second: program(first, files{3: "pipe:[1]"}),
			},
			kernels:  []int{first},
			wantBusy: []int{second},
		},
	} {
		idle := test.all.findIdle(test.kernels, test.residents)
		var busy []int
		for pid := range test.all {
			if !idle[pid] {
				busy = append(busy, pid)
			}
		}
		require.ElementsMatch(t, test.wantBusy, busy, name)
	}
}
