package rig

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// dirPattern returns the pattern that matches every cluster's directory.
func dirPattern() string {
	return filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "paddock-cluster-*")
}

// claimDir creates a cluster's directory. The directory counts as in use for as long as lock is open.
func claimDir() (dir string, lock *os.File, err error) {
	parents, err := cgroupParents()
	if err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(filepath.Split(dirPattern())); err != nil {
		return "", nil, err
	}
	if lock, err = lockDir(dir); err != nil {
		return "", nil, err
	}
	for i := range parents {
		parents[i] = filepath.Join(parents[i], filepath.Base(dir))
	}
	// The modes let PostgreSQL, which runs as another user, reach its files in tmp.
	return dir, lock, errors.Join(
		os.Chmod(dir, 0o711),
		os.Mkdir(filepath.Join(dir, "tmp"), 0o711),
		os.Mkdir(filepath.Join(dir, "logs"), 0o700),
		os.WriteFile(filepath.Join(dir, "cgroups"), []byte(strings.Join(parents, "\n")), 0o600),
	)
}

func lockDir(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// cgroupsOf lists a cluster's top cgroup in each hierarchy.
func cgroupsOf(dir string) []string {
	list, _ := os.ReadFile(filepath.Join(dir, "cgroups"))
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' })
}

func removeDir(dir string) error {
	for _, cgroup := range cgroupsOf(dir) {
		if filepath.Base(cgroup) != filepath.Base(dir) {
			return errors.New(dir + " names a cgroup that is not its own; remove it by hand")
		}
		if err := removeCgroup(cgroup); err != nil {
			return err
		}
	}
	return os.RemoveAll(dir)
}

// removeAbandoned removes the clusters whose supervisors were killed before they could clean up.
func removeAbandoned() {
	dirs, _ := filepath.Glob(dirPattern())
	for _, dir := range dirs {
		// A directory without a list of cgroups is still being claimed.
		if len(cgroupsOf(dir)) == 0 {
			continue
		}
		if lock, err := lockDir(dir); err == nil {
			_ = removeDir(dir)
			_ = lock.Close()
		}
	}
}
