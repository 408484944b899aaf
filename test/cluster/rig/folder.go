package rig

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// folders matches the folder of each cluster, which has all of its files.
func folders() string {
	return filepath.Join(cmp.Or(os.Getenv("TMPDIR"), "/var/tmp"), "paddock-cluster-*")
}

// claimFolder makes a cluster's folder, which is in use for as long as lock is open.
func claimFolder() (dir string, lock *os.File, err error) {
	parents, err := cgroupParents()
	if err != nil {
		return "", nil, err
	}
	if dir, err = os.MkdirTemp(filepath.Split(folders())); err != nil {
		return "", nil, err
	}
	if lock, err = lockFolder(dir); err != nil {
		return "", nil, err
	}
	for i := range parents {
		parents[i] = filepath.Join(parents[i], filepath.Base(dir))
	}
	// PostgreSQL runs as another user, in tmp.
	tmp := filepath.Join(dir, "tmp")
	return dir, lock, errors.Join(os.Chmod(dir, 0o711), os.Mkdir(tmp, 0o711), os.Mkdir(filepath.Join(dir, "logs"), 0o700),
		os.WriteFile(filepath.Join(dir, "cgroups"), []byte(strings.Join(parents, "\n")), 0o600))
}

func lockFolder(dir string) (*os.File, error) {
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return lock, nil
}

// cgroupsOf lists a cluster's own cgroup in each hierarchy.
func cgroupsOf(dir string) []string {
	list, _ := os.ReadFile(filepath.Join(dir, "cgroups"))
	return strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' })
}

func removeFolder(dir string) error {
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

// sweep removes the clusters whose keepers were killed too.
func sweep() {
	dirs, _ := filepath.Glob(folders())
	for _, dir := range dirs {
		// One with no list of cgroups is only now being claimed.
		if len(cgroupsOf(dir)) == 0 {
			continue
		}
		if lock, err := lockFolder(dir); err == nil {
			_ = removeFolder(dir)
			_ = lock.Close()
		}
	}
}
