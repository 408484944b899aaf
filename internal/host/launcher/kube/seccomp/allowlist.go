package seccomp

import "syscall"

// allowedCalls lists, in groups, the system calls of the runner, gVisor, a microVM's monitor and mkfs. The container
// runtime skips any name that the node's architecture lacks.
//
// The guest's own calls need not be listed. gVisor's filter traps them, and in seccomp a trap takes precedence over an
// errno.
var allowedCalls = []string{
	// Descriptors.
	`read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek close close_range dup dup2 dup3
	fcntl flock ioctl pipe pipe2 sendfile splice tee copy_file_range fallocate ftruncate fadvise64 readahead fsync
	fdatasync sync_file_range syncfs`,
	// Files.
	`open openat openat2 creat truncate stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2
	getdents getdents64 mkdir mkdirat rmdir mknod mknodat link linkat symlink symlinkat readlink readlinkat unlink
	unlinkat rename renameat renameat2 chmod fchmod fchmodat fchmodat2 chown fchown lchown fchownat utime utimes
	utimensat futimesat umask getcwd chdir fchdir getxattr lgetxattr fgetxattr setxattr lsetxattr fsetxattr listxattr
	llistxattr flistxattr removexattr lremovexattr fremovexattr`,
	// Memory.
	`brk mmap munmap mremap mprotect madvise mincore msync mlock mlock2 munlock mlockall munlockall membarrier
	memfd_create get_mempolicy mbind`,
	// Waiting, and reading clocks.
	`futex futex_waitv poll ppoll select pselect6 epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait
	epoll_pwait2 eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch io_setup io_destroy
	io_submit io_cancel io_getevents nanosleep clock_nanosleep clock_gettime clock_getres gettimeofday time times pause
	alarm getitimer setitimer restart_syscall timer_create timer_delete timer_settime timer_gettime timer_getoverrun
	timerfd_create timerfd_settime timerfd_gettime`,
	// Signals.
	`rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo
	rt_tgsigqueueinfo sigaltstack signalfd signalfd4 kill tkill tgkill`,
	// Processes.
	`clone clone3 fork vfork execve execveat exit exit_group wait4 waitid pidfd_open pidfd_send_signal pidfd_getfd
	getpid getppid gettid getpgid getpgrp setpgid getsid setsid set_tid_address set_robust_list rseq arch_prctl prctl
	getrlimit setrlimit prlimit64 getrusage getpriority setpriority ioprio_get ioprio_set getcpu getrandom sysinfo
	uname sched_yield sched_getaffinity sched_setaffinity sched_getattr sched_setattr sched_getparam sched_setparam
	sched_getscheduler sched_setscheduler sched_get_priority_max sched_get_priority_min`,
	// Sockets. Only allowedSocketFamilies can be created.
	`bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt sendto recvfrom sendmsg
	recvmsg sendmmsg recvmmsg`,
	// Dropping privileges.
	`getuid geteuid getgid getegid getresuid getresgid getgroups setuid setgid setreuid setregid setresuid setresgid
	setfsuid setfsgid setgroups capget capset seccomp`,
	// Setting up the isolation. gVisor starts its stub processes with ptrace.
	`unshare setns mount umount2 chroot pivot_root sethostname setdomainname ptrace open_tree move_mount mount_setattr
	fsopen fsconfig fsmount`,
}

// allowedSocketFamilies leaves out the kernel's rarely used protocols. Firecracker's tap device is set up through
// netlink, and is read through a packet socket.
var allowedSocketFamilies = []uint64{
	syscall.AF_UNIX, syscall.AF_INET, syscall.AF_INET6, syscall.AF_NETLINK, syscall.AF_PACKET,
}
