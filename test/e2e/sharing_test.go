package e2e

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/paddock-run/paddock/internal/host/driver"
	paddock "github.com/paddock-run/paddock/sdk/go"
	"github.com/paddock-run/paddock/test/harness"
)

// These tests look from the host at what forks share.

// fileUse is how the processes of one sandbox, including its runner, use a file on the host.
type fileUse struct {
	name   string
	mapped bool
	// writer describes a descriptor or mapping through which the file could be changed.
	writer string
}

// filesUsedBy returns the regular files that a runner and its guest have open or mapped.
func filesUsedBy(t *testing.T, runner string) map[harness.Inode]fileUse {
	t.Helper()
	uses := map[harness.Inode]fileUse{}
	// A process can end while it is being read, and then has nothing open.
	for _, pid := range harness.Processes("paddock-runner\x00" + runner) {
		addMappings(uses, pid)
		addDescriptors(uses, pid)
	}
	require.NotEmpty(t, uses)
	return uses
}

func addMappings(uses map[harness.Inode]fileUse, pid int) {
	smaps, _ := os.ReadFile(fmt.Sprintf("/proc/%d/smaps", pid))
	var file harness.Inode
	var header []string
	for line := range strings.Lines(string(smaps)) {
		words := strings.Fields(line)
		if !strings.HasSuffix(words[0], ":") {
			header = words
			var major, minor uint32
			_, _ = fmt.Sscanf(words[3]+" "+words[4], "%x:%x %d", &major, &minor, &file.Number)
			file.Device = unix.Mkdev(major, minor)
		}
		if words[0] != "VmFlags:" || file.Number == 0 {
			continue
		}
		use := uses[file]
		use.name = filepath.Base(header[5])
		use.mapped = true
		// The flag mw means that mprotect could make the mapping writable.
		if strings.HasSuffix(header[1], "s") && strings.Contains(line, " mw") {
			use.writer = fmt.Sprintf("process %d's mapping %s", pid, header[0])
		}
		uses[file] = use
	}
}

func addDescriptors(uses map[harness.Inode]fileUse, pid int) {
	descriptors, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, descriptor := range descriptors {
		target, err := os.Stat(descriptor)
		if err != nil || !target.Mode().IsRegular() {
			continue
		}
		// The permissions of the link itself show how the file was opened.
		if link, err := os.Lstat(descriptor); err == nil && link.Mode()&0o200 != 0 {
			use := uses[harness.InodeOf(target)]
			use.writer = descriptor
			uses[harness.InodeOf(target)] = use
		}
	}
}

// requireNoWriterOfSharedFiles checks that no runner's sandbox can change a file that another maps. It returns the
// generations that more than one of the sandboxes map.
func requireNoWriterOfSharedFiles(t *testing.T, runners ...string) map[string]bool {
	t.Helper()
	var all []map[harness.Inode]fileUse
	for _, runner := range runners {
		all = append(all, filesUsedBy(t, runner))
	}
	generations := map[string]bool{}
	for i, own := range all {
		for j, others := range all {
			for file, use := range own {
				if i == j || !use.mapped {
					continue
				}
				require.Empty(t, others[file].writer, "%s can write %s, which %s maps", runners[j], use.name, runners[i])
				if others[file].mapped && driver.IsGeneration(use.name) {
					generations[use.name] = true
				}
			}
		}
	}
	return generations
}

// holdPrivateText keeps a text, which the script itself does not contain, in a file and in every kind of mapping.
const holdPrivateText = `python3 -c '
import mmap, time
text = b"private".upper() * 100000
with open("file", "wb+") as file:
    file.write(text)
    file.flush()
    mappings = [mmap.mmap(fd, len(text), flags)
        for fd in (-1, file.fileno()) for flags in (mmap.MAP_SHARED, mmap.MAP_PRIVATE)]
for mapping in mappings:
    mapping[:] = text
open("ready", "w")
time.sleep(1e6)' >/dev/null 2>&1 &
until [ -e ready ]; do sleep 0.05; done; cp file copy`

const privateText = "PRIVATEPRIVATE"

// growFamily gives a sandbox private data, and makes forks that get that data in different ways.
func growFamily(t *testing.T, parent *paddock.Sandbox) []*paddock.Sandbox {
	t.Helper()
	sh(t, parent, holdPrivateText)
	checkpoint := snapshot(t, parent, paddock.SnapshotRequest{})
	child := fork(t, parent, paddock.ForkRequest{})[0]
	sh(t, child, "echo more >>copy")
	grandchild := fork(t, child, paddock.ForkRequest{})[0]
	pause(t, grandchild)
	fromStore := fork(t, parent, paddock.ForkRequest{Snapshot: checkpoint.ID})[0]
	family := []*paddock.Sandbox{parent, child, grandchild, fromStore}
	for _, box := range family {
		sh(t, box, "cat file copy >/dev/null; echo own | dd of=copy conv=notrunc")
	}
	return family
}

// generationsIn returns the paths of the generations in a home, by their names.
func generationsIn(s *harness.Server) map[string]string {
	found := map[string]string{}
	_ = filepath.WalkDir(s.Home, func(path string, _ fs.DirEntry, _ error) error {
		if name := filepath.Base(path); driver.IsGeneration(name) {
			found[name] = path
		}
		return nil
	})
	return found
}

func TestNoSandboxCanWriteWhatAnotherMaps(t *testing.T) {
	t.Parallel()
	for _, rootless := range []bool{false, true} {
		t.Run("rootless="+strconv.FormatBool(rootless), func(t *testing.T) {
			s := harness.Home(t, "PADDOCK_POOL_SIZE=0")
			if rootless {
				require.NoError(t, s.DropRoot())
			}
			require.NoError(t, s.Start())
			family := growFamily(t, createOn(t, s.Client, paddock.CreateRequest{}))
			tenant := newTenant(t, s)
			stranger := createOn(t, tenant, paddock.CreateRequest{})
			sh(t, stranger, "true")
			var runners []string
			for _, box := range family {
				runners = append(runners, runnerDirOf(t, s.Home, s.Client, box))
			}

			withinFamily := requireNoWriterOfSharedFiles(t, runners...)
			paths := generationsIn(s)
			hasPrivateText := false
			for name := range withinFamily {
				hasPrivateText = hasPrivateText || fileHas(paths[name], privateText)
			}
			require.True(t, hasPrivateText, "the forks share their data")

			for _, runner := range runners {
				for name := range requireNoWriterOfSharedFiles(t, runner, runnerDirOf(t, s.Home, tenant, stranger)) {
					require.False(t, fileHas(paths[name], privateText), "another team maps %s", name)
				}
			}
		})
	}
}

// newTenant returns a client of a new team, which is called tenant.
func newTenant(t *testing.T, s *harness.Server) *paddock.Client {
	t.Helper()
	cli(t, s, "", "team", "create", "tenant")
	client, err := paddock.NewClient(paddock.Options{
		URL:    s.Client.Endpoint().URL,
		APIKey: cli(t, s, "", "key", "create", "--team", "tenant", "--scope", "read,exec,manage,admin"),
	})
	require.NoError(t, err)
	return client
}

func TestAForksLimitsCountWhatItShares(t *testing.T) {
	t.Parallel()
	parent := createOn(t, shared.Client, paddock.CreateRequest{Memory: 256 * paddock.MiB, Disk: 64 * paddock.MiB})
	const allocate = `python3 -c 'import time; x = b"z" * (160 << 20); print("held", flush=True); time.sleep(%d)'`
	holder := startBackground(t, parent, fmt.Sprintf(allocate, 1_000_000))
	awaitOutput(t, holder, "held")
	sh(t, parent, "head -c 40M /dev/urandom >shared")
	child := fork(t, parent, paddock.ForkRequest{})[0]

	for _, box := range []*paddock.Sandbox{parent, child} {
		usage := usageOf(t, box)
		require.InDelta(t, float64(200*paddock.MiB), float64(usage.Memory), float64(40*paddock.MiB))
		require.InDelta(t, float64(40*paddock.MiB), float64(usage.Disk), float64(2*paddock.MiB))
	}

	full := run(t, child, paddock.CommandRequest{Script: "head -c 40M /dev/zero >own"})
	require.Contains(t, full.Stderr, "No space left on device")
	// Overwriting needs no more room, and deleting a shared file makes room.
	sh(t, child, "dd if=/dev/zero of=shared bs=1M count=40 conv=notrunc")
	sh(t, child, "rm shared own && head -c 60M /dev/zero >own")

	// Either of the two processes may be the one that is killed.
	second := startBackground(t, child, fmt.Sprintf(allocate, 1_000_000))
	both := []*paddock.Command{child.Command(holder.ID), second}
	await(t, "a process to run out of memory", func() (killed bool) {
		for _, command := range both {
			now, err := command.Info(t.Context())
			require.NoError(t, err)
			killed = killed || now.OutOfMemory
		}
		return killed
	})
	for _, command := range both {
		require.NoError(t, command.Kill(t.Context()))
		require.NoError(t, errOf(command.Wait(t.Context())))
	}
	require.Equal(t, "held", sh(t, child, fmt.Sprintf(allocate, 2)), "shared memory that has been freed no longer counts")
	require.Nil(t, info(t, child).Recovery)
}

func TestNothingOfAFamilyStaysOnTheHost(t *testing.T) {
	t.Parallel()
	s := newServer(t, "PADDOCK_POOL_SIZE=0", "PADDOCK_KEY_CHECK_EVERY=200ms")
	tenant := newTenant(t, s)
	key := writeLocal(t, filepath.Join(s.Dir, "tenant.key"), cli(t, s, "", "team", "keygen"))
	cli(t, s, "", "team", "set", "tenant", "--key", key)
	// The only generations that may stay are those of the booted template.
	require.NoError(t, createOn(t, tenant, paddock.CreateRequest{}).Delete(t.Context()))
	ofTemplate := generationsIn(s)

	for _, end := range []func(family []*paddock.Sandbox){
		func(family []*paddock.Sandbox) {
			for _, box := range family {
				require.NoError(t, box.Delete(t.Context()))
			}
			for _, snap := range snapshotsOf(t, tenant, family[0], "requested") {
				require.NoError(t, tenant.DeleteSnapshot(t.Context(), snap.ID))
			}
		},
		func([]*paddock.Sandbox) { require.NoError(t, os.Remove(key)) },
	} {
		family := growFamily(t, createOn(t, tenant, paddock.CreateRequest{}))
		require.NotEmpty(t, filesWith(t, s.Home, privateText))
		end(family)
		await(t, "the runners to go", func() bool { return len(s.Runners()) == 0 })

		var left []string
		err := harness.Await("the family's files to go", func() bool {
			left = filesWith(t, s.Home, privateText)
			for name, path := range generationsIn(s) {
				if ofTemplate[name] == "" {
					left = append(left, path)
				}
			}
			return len(left) == 0
		})
		require.NoError(t, err, left)
	}
}

func TestTeamsWithEqualTemplatesDoNotStartAsCopiesOfEachOther(t *testing.T) {
	t.Parallel()
	build := paddock.BuildRequest{
		Name:       "seeded",
		Dockerfile: "FROM base",
		TemplateSettings: paddock.TemplateSettings{
			Start: "echo $SRANDOM$SRANDOM >/tmp/seed",
			Ready: "test -s /tmp/seed",
		},
	}
	digests := map[string]bool{}
	seeds := map[string]bool{}
	for range 2 {
		team := newTeam(t, "read", "exec", "manage")
		require.NoError(t, errOf(team.BuildTemplate(t.Context(), build, nil)))
		digests[must(team.Template(t.Context(), build.Name))(t).Digest] = true
		seeds[sh(t, createOn(t, team, paddock.CreateRequest{Template: build.Name}), "cat /tmp/seed")] = true
	}
	require.Len(t, digests, 1)
	require.Len(t, seeds, 2)
}
