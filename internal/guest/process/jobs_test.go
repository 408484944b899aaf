package process

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestWhichProcessesOnlyWait(t *testing.T) {
	type files = map[int]string
	const first, second, third = 10, 11, 12
	program := func(parent int, open files, argv ...string) *observed {
		return &observed{parent: parent, files: open, argv: append(argv, "program")[:max(len(argv), 1)]}
	}
	server := func(parent int, open files) *observed {
		p := program(parent, open)
		p.listens = true
		return p
	}
	inTerminal := func(argv ...string) *observed {
		p := program(1, nil, argv...)
		p.foreground = true
		return p
	}
	for name, c := range map[string]struct {
		all                processes
		kernels, residents []int
		working            []int
	}{
		"a detached job":       {all: processes{first: program(1, nil)}, working: []int{first}},
		"a shell at a prompt":  {all: processes{first: inTerminal("-bash", "-i")}},
		"a script in its pane": {all: processes{first: inTerminal("bash", "job.sh")}, working: []int{first}},
		"a job beside a server, under one shell": {
			all:     processes{first: program(1, nil), second: server(first, nil), third: program(first, nil)},
			working: []int{third},
		},
		"the reader of a server's output": {
			all: processes{first: server(1, files{1: "pipe:[1]"}), second: program(1, files{0: "pipe:[1]"})},
		},
		"the reader of a job's output": {
			all:     processes{first: program(1, files{1: "pipe:[1]"}), second: program(1, files{0: "pipe:[1]"})},
			working: []int{first, second},
		},
		"a tool that an agent talks to": {
			all:       processes{first: program(1, files{7: "pipe:[1]"}), second: program(first, files{0: "pipe:[1]"})},
			residents: []int{first},
		},
		"an agent behind a launcher, and a job that it has begun": {
			all: processes{
				first:  program(1, files{0: "pipe:[1]"}),
				second: program(first, files{0: "pipe:[1]", 5: "pipe:[2]"}),
				third:  program(second, files{0: "/dev/null", 1: "pipe:[2]"}),
			},
			residents: []int{first}, working: []int{third},
		},
		"a job that has inherited a kernel's pipe": {
			all:     processes{first: program(1, files{3: "pipe:[1]"}), second: program(first, files{3: "pipe:[1]"})},
			kernels: []int{first}, working: []int{second},
		},
	} {
		waiting := c.all.waiting(c.kernels, c.residents)
		var working []int
		for pid := range c.all {
			if !waiting[pid] {
				working = append(working, pid)
			}
		}
		require.ElementsMatch(t, c.working, working, name)
	}
}
