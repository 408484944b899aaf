package process

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
)

// observeAll reads from /proc what Jobs needs. It leaves out the processes that have ended.
func observeAll(pids []int) processes {
	listeners := sync.OnceValue(func() map[string]bool {
		sockets := Listeners()
		addUnixListeners(sockets)
		return sockets
	})
	all := processes{}
	for _, pid := range pids {
		p, alive := observe(pid)
		if !alive {
			continue
		}
		for _, file := range p.files {
			p.listens = p.listens || strings.HasPrefix(file, "socket:") && listeners()[file]
		}
		all[pid] = p
	}
	return all
}

func observe(pid int) (p *observed, alive bool) {
	const state, parent, group, foregroundGroup, threads = 0, 1, 2, 5, 17
	fields := statFields(pid)
	if len(fields) <= threads || fields[state] == "Z" && fields[threads] == "1" {
		return nil, false
	}
	p = &observed{
		argv:       strings.Split(strings.TrimRight(read(pid, "cmdline"), "\x00"), "\x00"),
		stopped:    fields[state] == "T",
		foreground: fields[group] == fields[foregroundGroup],
		files:      map[int]string{},
		image:      read(pid, "auxv"), // it has addresses that are chosen at random for each program
	}
	p.parent, _ = strconv.Atoi(fields[parent])
	for _, fd := range listNumbers(pid, "fd") {
		if file, err := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd)); err == nil {
			p.files[fd] = file
		}
	}
	return p, true
}

// addUnixListeners adds the Unix sockets that listen, such as those of tmux and ssh-agent.
func addUnixListeners(sockets map[string]bool) {
	const flags, inode, accepting = 3, 6, "00010000"
	for line := range strings.Lines(read(1, "net/unix")) {
		if fields := strings.Fields(line); len(fields) > inode && fields[flags] == accepting {
			sockets["socket:["+fields[inode]+"]"] = true
		}
	}
}

// timedSleep reports whether a thread is in nanosleep, and how often it has been woken so far.
func timedSleep(pid, thread int) (wakings string, asleep bool) {
	dir := "task/" + strconv.Itoa(thread) + "/"
	if !strings.Contains(read(pid, dir+"wchan"), "nanosleep") {
		return "", false
	}
	_, rest, _ := strings.Cut(read(pid, dir+"status"), "\nvoluntary_ctxt_switches:")
	wakings, _, _ = strings.Cut(rest, "\n")
	return wakings, wakings != ""
}
