"""Changes a sandbox's files at random (`churn SEED`), or describes them (`describe`). It runs as root.

`edit SEED COUNT` makes only so many changes, and then describes the files. With `--no-links` it makes no hard links.
"""

import hashlib
import json
import mmap
import os
import random
import shutil
import socket
import stat
import sys

# Two of the template's folders, and a new one.
ROOTS = [b"/etc/apt", b"/usr/share/doc/git", b"/srv/tree"]
NAMES = [
    b"a",
    b"b",
    b"-rf",
    b" ",
    b"new\nline",
    b"\xff\xfe",
    "отчёт-表-🌱".encode(),
    b"x" * 255,
    b".wh.a",
    b"...",
    b"back\\slash",
    b"a.b",
]


def walk(path):
    yield path
    if stat.S_ISDIR(os.lstat(path).st_mode):
        for name in sorted(os.listdir(path)):
            yield from walk(path + b"/" + name)


def everything():
    return [(path, os.lstat(path)) for root in ROOTS for path in walk(root)]


def remove(path):
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    elif os.path.lexists(path):
        os.unlink(path)


def write(path, offset, data):
    fd = os.open(path, os.O_WRONLY | os.O_CREAT)
    os.pwrite(fd, data, offset)
    os.close(fd)


def step(rng, found):
    folder = rng.choice([path for path, info in found if stat.S_ISDIR(info.st_mode) and len(path) < 2000])
    new = folder + b"/" + rng.choice(NAMES)
    old = rng.choice([path for path, _ in found if path not in ROOTS] or [new])
    file = rng.choice([path for path, info in found if stat.S_ISREG(info.st_mode)] or [folder + b"/plain"])
    match rng.randrange(20):
        case 0 | 1 | 2:
            remove(new)
            write(new, 0, rng.randbytes(rng.choice([0, 1, 4096, 70_000, 700_000])))
        case 3 | 4:
            remove(new)
            os.mkdir(new)
        case 5:
            write(file, rng.choice([0, 5000, 300_000]), rng.randbytes(100))
        case 6:
            remove(new)
            write(new, rng.randrange(1 << 20, 24 << 20), b"after a hole")
            os.truncate(new, os.lstat(new).st_size + rng.choice([0, 100, 1 << 20]))
        case 7:
            os.symlink(rng.choice([b"/nowhere", b"../\xff", file]), new)
        case 8 if "--no-links" not in sys.argv:
            os.link(file, new)
        case 9:
            remove(old)
        case 10:
            os.rename(old, new)
        case 11:  # a folder of the template's that is made anew hides what it held
            if folder not in ROOTS:
                remove(folder)
                os.mkdir(folder)
        case 12:
            os.chmod(rng.choice([file, folder]), rng.randrange(0o10000))
        case 13:
            os.lchown(old, rng.choice([0, 1000, 70_000]), rng.choice([0, 5, 2**31]))
        case 14:
            os.utime(old, ns=(rng.randrange(2**61), rng.randrange(-(2**60), 2**62)), follow_symlinks=False)
        case 15:
            os.setxattr(
                rng.choice([file, folder]),
                rng.choice([b"user.a", b"user.\xff", b"trusted.b"]),
                rng.randbytes(rng.choice([0, 9, 900])),
            )
        case 16:
            for name in os.listxattr(file):
                os.removexattr(file, name)
        case 17:
            os.mknod(new, rng.choice([stat.S_IFIFO, stat.S_IFCHR, stat.S_IFBLK]) | 0o640, os.makedev(1, 3))
        case 18:
            os.chdir(folder)
            socket.socket(socket.AF_UNIX).bind("socket")
        case 19:  # which leaves the file's times alone
            if os.lstat(file).st_size:
                with open(file, "r+b") as f, mmap.mmap(f.fileno(), 0) as mapped:
                    mapped[0] = (mapped[0] + 1) % 256


def churn(seed, rounds=12, changes=10):
    rng = random.Random(seed)
    os.makedirs(ROOTS[-1], exist_ok=True)
    for _ in range(rounds):
        found = everything()
        for _ in range(changes):
            root = rng.choice(ROOTS)
            near = [(path, info) for path, info in found if path.startswith(root)]
            # What has been replaced since the listing may lead anywhere.
            near = [(root, os.lstat(root))] + [
                (path, info) for path, info in rng.sample(near, min(len(near), 20)) if is_as_listed(path, info)
            ]
            try:
                step(rng, near)
            except (FileExistsError, FileNotFoundError, NotADirectoryError, IsADirectoryError):
                pass
            except OSError as e:
                if e.errno not in (18, 22, 39, 98):  # a rename that cannot be, or a socket that is there
                    raise


def is_as_listed(path, info):
    return (
        os.path.realpath(os.path.dirname(path)) == os.path.dirname(path)
        and os.path.lexists(path)
        and os.lstat(path).st_mode == info.st_mode
    )


def moment(ns):
    # gVisor reads a time before 1970 as 2**32 ns later than it was set, and Linux does not.
    return ns if ns >= 0 else -(ns % 2**32)


def describe():
    first, tree = {}, {}
    for path, info in everything():  # all of it before any is read, which changes a time
        kind = stat.S_IFMT(info.st_mode)
        entry = tree[path.hex()] = {
            "name": ascii(path),
            "kind": f"{info.st_mode:o} {info.st_uid}:{info.st_gid}",
            "rest": f"{moment(info.st_mtime_ns)} {info.st_rdev}",
            "accessed": "" if kind == stat.S_IFDIR else str(moment(info.st_atime_ns)),
        }
        if kind == stat.S_IFREG:
            with open(path, "rb") as f:
                entry["kind"] += " " + hashlib.file_digest(f, "sha256").hexdigest()
            entry["rest"] += " " + first.setdefault((info.st_dev, info.st_ino), ascii(path))
        elif kind == stat.S_IFLNK:
            entry["kind"] += " " + ascii(os.readlink(path))
        if kind in (stat.S_IFREG, stat.S_IFDIR):
            entry["rest"] += ascii([(name, os.getxattr(path, name)) for name in sorted(os.listxattr(path))])
    json.dump(tree, sys.stdout)


if sys.argv[1] == "churn":
    churn(sys.argv[2])
elif sys.argv[1] == "edit":
    churn(sys.argv[2], rounds=1, changes=int(sys.argv[3]))
    describe()
else:
    describe()
