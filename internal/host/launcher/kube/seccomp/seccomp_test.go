package seccomp

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	specs "github.com/opencontainers/runtime-spec/specs-go"
	"github.com/stretchr/testify/require"
)

// dangerousCalls are calls that CAP_SYS_ADMIN would make available to a pod, or that have a history of vulnerabilities.
const dangerousCalls = `init_module finit_module delete_module kexec_load kexec_file_load reboot bpf perf_event_open
	add_key request_key keyctl open_by_handle_at name_to_handle_at swapon swapoff settimeofday clock_settime
	clock_adjtime adjtimex io_uring_setup io_uring_enter io_uring_register userfaultfd fanotify_init quotactl
	quotactl_fd acct syslog iopl ioperm modify_ldt vhangup vmsplice personality`

func TestInstall(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, Profile)
	require.NoError(t, Install(dir))
	require.NoError(t, os.WriteFile(path, []byte("the profile of an earlier release"), 0o600))
	require.NoError(t, Install(dir))
	entries, err := os.ReadDir(filepath.Dir(path))
	require.NoError(t, err)
	require.Len(t, entries, 1)

	content, err := os.ReadFile(path)
	require.NoError(t, err)
	var installed specs.LinuxSeccomp
	require.NoError(t, json.Unmarshal(content, &installed))
	require.Equal(t, specs.ActErrno, installed.DefaultAction)
	var names []string
	for _, rule := range installed.Syscalls {
		names = append(names, rule.Names...)
	}
	require.Contains(t, names, "pivot_root")
	for name := range strings.FieldsSeq(dangerousCalls) {
		require.NotContains(t, names, name)
	}

	require.ErrorContains(t, Install(path), "cannot install the seccomp profile")
}
