"""Locks, links, renames, permissions, attributes and sparse files."""

import ctypes
import fcntl
import mmap
import os
import stat
import struct
import time

from probe import attempt, c, error_of, in_child, read, sh, spawn, state, until, wait, write

_AT_FDCWD, _AT_SYMLINK_FOLLOW = -100, 0x400
_KEEP_SIZE, _PUNCH_HOLE, _ZERO_RANGE = 1, 2, 16
_MIB = 1 << 20


def _open(name="f"):
    return os.open(name, os.O_RDWR | os.O_CREAT, 0o644)


def _lock(fd, command, kind, start=0, length=0):
    return struct.unpack("hhqqi4x", fcntl.fcntl(fd, command, struct.pack("hhqqi4x", kind, 0, start, length, 0)))


def _fallocate(fd, mode, offset, length):
    return error_of(c, "fallocate", fd, mode, ctypes.c_long(offset), ctypes.c_long(length))


def _rename(old, new, flags):
    return error_of(c, "renameat2", _AT_FDCWD, old, _AT_FDCWD, new, flags)


def flock():
    first, second = _open(), _open()
    fcntl.flock(first, fcntl.LOCK_SH)
    seen = [error_of(fcntl.flock, second, kind | fcntl.LOCK_NB) for kind in (fcntl.LOCK_SH, fcntl.LOCK_EX)]
    copy = os.dup(first)
    os.close(first)
    seen.append(error_of(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB))
    os.close(copy)
    return seen, error_of(fcntl.flock, second, fcntl.LOCK_EX | fcntl.LOCK_NB), sh("flock -n . flock -n . true")


def record_locks():
    fd = _open()
    _lock(fd, fcntl.F_SETLK, fcntl.F_WRLCK, 10, 10)

    def other():
        holder = _lock(fd, fcntl.F_GETLK, fcntl.F_RDLCK)
        tries = [error_of(_lock, fd, fcntl.F_SETLK, fcntl.F_RDLCK, start, 5) for start in (0, 15)]
        return holder[:4], holder[4] == os.getppid(), tries

    held = in_child(other)
    os.close(_open())
    return held, in_child(other)


def open_file_description_locks():
    first, second = _open(), _open()
    _lock(first, fcntl.F_OFD_SETLK, fcntl.F_WRLCK, 0, 10)
    os.close(_open())
    tries = [error_of(_lock, second, command, fcntl.F_WRLCK) for command in (fcntl.F_OFD_SETLK, fcntl.F_SETLK)]
    return tries, _lock(second, fcntl.F_OFD_GETLK, fcntl.F_WRLCK)


def the_length_of_a_lock_on_a_whole_file():
    _lock(_open(), fcntl.F_OFD_SETLK, fcntl.F_WRLCK)
    return _lock(_open(), fcntl.F_OFD_GETLK, fcntl.F_WRLCK)[3]


def a_lock_is_granted_when_its_holder_dies():
    return sh(
        "flock f sh -c 'touch held; exec sleep 1000' & until [ -e held ]; do sleep 0.01; done\n"
        "exec 2>/dev/null; pkill -P $!; flock f echo granted"
    )


def locks_hold_across_hard_links():
    fd = _open()
    os.link("f", "g")
    fcntl.flock(fd, fcntl.LOCK_EX)
    _lock(fd, fcntl.F_OFD_SETLK, fcntl.F_WRLCK)
    return sh("flock -n g true"), error_of(_lock, _open("g"), fcntl.F_OFD_SETLK, fcntl.F_WRLCK)


def a_lock_on_a_template_file_survives_a_write():
    return sh('f=/home/user/.bash_logout; flock $f sh -c "echo >>$f; flock -n $f true"')


def the_list_of_locks():
    fcntl.flock(_open(), fcntl.LOCK_EX)
    return attempt(lambda: any(f" {os.getpid()} " in line for line in read("/proc/locks").splitlines()))


def leases():
    write("f")
    return error_of(fcntl.fcntl, os.open("f", os.O_RDONLY), fcntl.F_SETLEASE, fcntl.F_RDLCK)


def hard_links():
    return sh("""echo a >f; ln f g; echo b >>g; cat f; stat -c %h f g; [ f -ef g ] && echo same; mv f g; ls
        rm f; stat -c %h g; mkdir d; ln d e; ln g /dev/shm/link""")


def link_counts_of_directories():
    return sh("mkdir -p d/e d/f; stat -c %h d")


def an_unlinked_file_stays_open():
    fd = _open()
    os.write(fd, b"kept")
    os.unlink("f")
    path = f"/proc/self/fd/{fd}"
    return os.fstat(fd).st_nlink, os.readlink(path).rpartition("/")[2], read(path), error_of(os.fchmod, fd, 0o600)


def a_removed_working_directory():
    os.mkdir("d")
    os.chdir("d")
    os.rmdir("../d")
    return error_of(os.getcwd), error_of(write, "f"), attempt(os.listdir)


def unnamed_temporary_files():
    def create_and_link():
        fd = os.open(".", os.O_TMPFILE | os.O_RDWR, 0o600)
        os.write(fd, b"whole")
        c("linkat", _AT_FDCWD, f"/proc/self/fd/{fd}".encode(), _AT_FDCWD, b"f", _AT_SYMLINK_FOLLOW)
        return read("f")

    return attempt(create_and_link)


def symbolic_links():
    os.symlink("loop", "loop")
    os.symlink("target", "dangling")
    seen = [error_of(read, "loop"), error_of(os.open, "dangling", os.O_NOFOLLOW), os.lstat("dangling").st_size]
    seen += [
        error_of(os.open, "dangling", os.O_CREAT | os.O_EXCL),
        error_of(write, "dangling"),
        os.path.exists("target"),
    ]
    os.utime("dangling", (5, 5), follow_symlinks=False)
    os.link("dangling", "linked", follow_symlinks=False)
    return seen, os.lstat("linked").st_mtime, error_of(os.symlink, "x" * 5000, "long"), error_of(os.symlink, "", "e")


def names():
    write("f")
    tries = ["x" * 255, "x" * 256, "f/", "f/g", "new/", "", "\udcff", "d/" * 3000]
    return [error_of(_open, name) for name in tries], error_of(os.rmdir, "."), error_of(os.unlink, ".")


def rename_errors():
    sh("mkdir -p d/sub empty full/x; touch f g")
    pairs = [("d", "d/sub/x"), ("d", "full"), ("f", "d"), ("d", "f"), ("f", "/dev/shm/f"), ("f", "f"), ("d", "empty")]
    return [error_of(os.rename, *pair) for pair in pairs], _rename(b"f", b"g", 1), _rename(b"f", b"h", 1)


def rename_exchange():
    sh("mkdir d; touch d/inner; echo text >f")
    return _rename(b"d", b"f", 2), sh("find . -mindepth 1 -printf '%p %y\n' | sort")


def renaming_a_template_directory():
    rename = "sudo python3 -c 'import os, sys; os.rename(*sys.argv[1:])'"
    return sh(f"""cd /usr/share; before=$(find base-files -type f -printf '%P %s %m %T@\n' | sort)
        {rename} base-files moved; ls -d base-files
        [ "$before" = "$(find moved -type f -printf '%P %s %m %T@\n' | sort)" ] && echo same""")


def replacing_a_template_directory():
    return sh("cd /usr/share; sudo rm -r common-licenses; sudo mkdir common-licenses; ls -A common-licenses | wc -l")


def a_template_file_keeps_its_identity():
    path = "/home/user/.profile"
    fd = os.open(path, os.O_RDONLY)
    before = os.stat(path)
    with open(path, "a") as f:
        f.write("#")
    after = os.stat(path)
    return os.path.samestat(before, after), os.path.samestat(os.fstat(fd), after), os.pread(fd, 9, before.st_size)


def linking_to_a_template_file():
    return sh("f=/etc/issue.net; sudo ln $f g; echo more | sudo tee -a g; cmp $f g; stat -c %h $f g; [ $f -ef g ]")


def one_device_for_the_whole_disk():
    write("f")
    devices = {os.lstat(path).st_dev for path in ("/", "/etc", "/etc/debian_version", "/bin", ".", "f", "/tmp")}
    inodes = sh("find /etc/apt /usr/lib/apt . -printf '%i\\n'").split()
    return len(devices), len(inodes) - len(set(inodes)), sh("head -c 3M /dev/urandom >f; du -xm --apparent-size .")


def directory_entries_agree_with_stat():
    sh("touch f; mkdir d; ln -s f l; mkfifo p")
    entries = [*os.scandir("."), *os.scandir("/etc/apt")]
    return [entry.name for entry in entries if not entry.is_dir() and entry.inode() != os.lstat(entry.path).st_ino]


def entries_of_directories_agree_with_stat():
    os.mkdir("d")
    return next(os.scandir(".")).inode() == os.stat("d").st_ino


def removing_entries_while_listing():
    for i in range(2000):
        write(f"file-with-a-long-name-{i}")
    return sum(os.unlink(entry.name) is None for entry in os.scandir(".")), os.listdir()


def permissions():
    return sh("""touch f; mkdir d; chmod 0 f; cat f; chmod 600 d; cd d; chmod 500 d; touch d/x
        chown root f; chgrp root f; touch /etc/passwd; chmod 777 /etc/passwd
        sudo cat f; test -w /etc; echo $?; umask 027; touch g; stat -c %a g""")


def special_mode_bits():
    return sh("""sudo install -d -m 1777 sticky; sudo touch sticky/f; rm -f sticky/f
        sudo install -d -m 2777 -g staff shared; touch shared/f; mkdir shared/d; stat -c '%G %a' shared/*
        touch s; chmod 6755 s; echo >>s; stat -c %a s; chmod 6755 s; sudo chown nobody s; stat -c %a s
        sudo install -m 4755 /usr/bin/id id; ./id -u""")


def a_running_program_cannot_be_written():
    sh("cp /bin/sleep program")
    pid = spawn(os.execv, "program", ["program", "1000"])
    until(lambda: read(f"/proc/{pid}/comm") == "program\n" and state(pid) == "S")
    return error_of(os.open, "program", os.O_WRONLY)


def extended_attributes():
    write("f")
    os.setxattr("f", "user.a", b"1")
    errors = [error_of(os.setxattr, "f", "user.a", b"", os.XATTR_CREATE), error_of(os.getxattr, "f", "user.b")]
    errors += [error_of(os.setxattr, "f", name, b"") for name in ("trusted.a", "other.a")]
    return (
        errors,
        sh("cp -a f g"),
        os.listxattr("g"),
        os.getxattr("g", "user.a"),
        attempt(os.removexattr, "g", "user.a"),
    )


def extended_attributes_of_the_template():
    path = "/etc/debian_version"
    return (
        attempt(os.listxattr, path),
        sh(f"cp -a {path} .; ls -l {path} | cut -c-11"),
    )


def access_control_lists():
    write("f")
    entries = [(1, 6, -1), (2, 6, 65534), (4, 4, -1), (16, 6, -1), (32, 0, -1)]
    value = struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)
    return error_of(os.setxattr, "f", "system.posix_acl_access", value), sh("stat -c %a f; sudo -u nobody cat f")


def file_capabilities():
    return sh(
        "cp /bin/cat .; sudo setcap cap_net_bind_service+ep cat; getcap cat; ./cat /proc/self/status | grep CapEff"
    )


def inode_flags():
    return error_of(fcntl.ioctl, _open(), 0x80086601, bytes(8))


def times():
    write("f")
    os.utime("f", ns=(1_000_000_001, 4_102_444_800_123_456_789))
    before = os.stat("f")
    until(lambda: os.chmod("f", 0o600) or os.stat("f").st_ctime_ns != before.st_ctime_ns)
    os.utime(".", (1, 1))
    write("g")
    read("f")
    return before.st_atime_ns, os.stat("f").st_mtime_ns, os.stat(".").st_mtime > 1, os.stat("f").st_atime > 2


def birth_time():
    return sh("touch f; [ $(stat -c %W f) -gt 0 ] && echo known")


def a_sparse_file_takes_no_space():
    fd = _open()
    os.pwrite(fd, b"x", 100 * _MIB)
    return os.fstat(fd).st_size, os.fstat(fd).st_blocks < 100, os.pread(fd, 2, _MIB), sh("cp f g; du -m g")


def blocks_follow_writes_and_truncation():
    fd = _open()
    sizes = []
    for offset, length in (0, None), (3, None), (1, None), (2, None), (None, 1), (None, 4), (2, None):
        if length is None:
            os.pwrite(fd, b"x" * _MIB, offset * _MIB)
        else:
            os.ftruncate(fd, length * _MIB)
        sizes.append(os.fstat(fd).st_blocks * 512 // _MIB)
    return sizes


def seeking_holes():
    fd = _open()
    os.pwrite(fd, b"x" * _MIB, 4 * _MIB)
    os.ftruncate(fd, 8 * _MIB)
    seeks = [(0, os.SEEK_DATA), (0, os.SEEK_HOLE), (4 * _MIB, os.SEEK_HOLE), (6 * _MIB, os.SEEK_DATA)]
    return [attempt(os.lseek, fd, *seek) for seek in [*seeks, (8 * _MIB, os.SEEK_HOLE)]]


def seeking_holes_in_the_template():
    fd = os.open("/etc/debian_version", os.O_RDONLY)
    return attempt(os.lseek, fd, 0, os.SEEK_DATA), attempt(os.lseek, fd, 0, os.SEEK_HOLE)


def access_times_are_relative():
    write("f", "x")
    os.utime("f", (1000, 2000))
    read("f")
    first = os.stat("f").st_atime_ns
    until(lambda: time.time_ns() > first + 20_000_000)
    read("f")
    second = os.stat("f").st_atime_ns
    until(lambda: time.time_ns() > second + 20_000_000)
    read("f")
    return first > 2000 * 10**9, os.stat("f").st_atime_ns == second


def a_change_of_mode_shows_under_every_name():
    fd = _open("a")
    os.link("a", "b")
    os.chmod("b", 0o400)
    return oct(os.stat("a").st_mode), oct(os.fstat(fd).st_mode), os.access("a", os.W_OK)


def preallocation():
    fd = _open()
    return _fallocate(fd, 0, 0, _MIB), os.fstat(fd).st_size, os.fstat(fd).st_blocks >= 2048


def other_modes_of_fallocate():
    fd = _open()
    os.write(fd, b"x" * 16384)
    modes = [_KEEP_SIZE, _PUNCH_HOLE | _KEEP_SIZE, _ZERO_RANGE]
    return [_fallocate(fd, mode, 4096, 4096) for mode in modes], os.pread(fd, 2, 4095)


def copying_in_the_kernel():
    write("f", "0123456789")
    source, target = _open(), _open("g")
    reader, writer = os.pipe()
    seen = [attempt(os.copy_file_range, source, target, 3), os.sendfile(target, source, None, 3)]
    seen += [os.splice(source, writer, 3), os.splice(reader, target, 3)]
    return seen, read("g")


def open_flags():
    write("f", "abc")
    fd = os.open("f", os.O_WRONLY | os.O_APPEND)
    os.pwrite(fd, b"d", 0)
    flags = [os.O_DIRECTORY, os.O_SYNC, os.O_DIRECT, os.O_NOATIME, os.O_PATH]
    return read("f"), [error_of(os.open, "f", flag) for flag in flags], error_of(os.read, fd, 1)


def syncing():
    fd = _open()
    calls = [
        error_of(os.fsync, descriptor) for descriptor in (fd, os.open(".", 0), os.open("/usr/lib", 0), os.pipe()[0])
    ]
    return calls, error_of(os.fdatasync, fd), error_of(os.posix_fadvise, fd, 0, 0, os.POSIX_FADV_DONTNEED)


def shared_mappings():
    write("f", "abc")
    fd = _open()
    shared, private = mmap.mmap(fd, 3), mmap.mmap(fd, 3, mmap.MAP_PRIVATE)
    wait(spawn(shared.__setitem__, 0, ord("X")))
    os.pwrite(fd, b"Y", 1)
    private[2] = ord("Z")
    shared.resize(8192)
    return shared[:3], private[:], read("f")[:3], attempt(shared.flush)


def advice_about_memory():
    advice = [mmap.MADV_DONTDUMP, mmap.MADV_DONTFORK, mmap.MADV_WILLNEED, mmap.MADV_DONTNEED]
    memory = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE)
    memory[0] = 1
    return [error_of(memory.madvise, value) for value in advice], memory[0]


def advice_that_frees_memory():
    wipe_on_fork = 18
    advice = [(mmap.MAP_PRIVATE, mmap.MADV_FREE), (mmap.MAP_PRIVATE, wipe_on_fork), (mmap.MAP_SHARED, mmap.MADV_REMOVE)]
    return [error_of(mmap.mmap(-1, 4096, flags).madvise, value) for flags, value in advice]


def sealed_memory_files():
    fd = os.memfd_create("sealed", os.MFD_ALLOW_SEALING)
    fcntl.fcntl(fd, fcntl.F_ADD_SEALS, fcntl.F_SEAL_WRITE | fcntl.F_SEAL_GROW)
    return error_of(os.write, fd, b"x"), fcntl.fcntl(fd, fcntl.F_GET_SEALS), os.readlink(f"/proc/self/fd/{fd}")


def named_pipes():
    os.mkfifo("p")
    seen = [error_of(os.open, "p", os.O_WRONLY | os.O_NONBLOCK), stat.S_ISFIFO(os.stat("p").st_mode)]
    return seen, sh("echo through >p & cat p; cat <(echo substituted); echo again | cat /dev/stdin")


def splicing_memory():
    data = ctypes.create_string_buffer(b"text")
    return attempt(c, "vmsplice", os.pipe()[1], struct.pack("PN", ctypes.addressof(data), 4), 1, 0)


def pipe_capacity():
    _, writer = os.pipe2(os.O_NONBLOCK)
    sizes = [os.write(writer, bytes(_MIB)), fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, _MIB)]
    return sizes, fcntl.ioctl(writer, 0x541B, bytes(4)), error_of(os.lseek, writer, 0, 0)


def bytes_left_to_read():
    write("f", "abc")
    return attempt(fcntl.ioctl, _open(), 0x541B, bytes(4))


def file_system_limits():
    info = os.statvfs(".")
    return info.f_namemax, info.f_bsize, 0 < info.f_bavail <= info.f_blocks


def free_inodes():
    return os.statvfs(".").f_ffree > 0


def archives_keep_everything():
    return sh("""mkdir a b; cd a; echo x >f; ln f g; ln -s f l; mkfifo p; chmod 4750 f; touch -hd 2001-02-03 *
        tar cf - . | tar xpf - -C ../b; cd ../b; stat -c '%n %F %a %h %Y' *""")
