import hashlib
import io
import os
import random

import pytest

import paddock

NAMES = ["отчёт-表-🌱.csv", "a b&user=root#?%2e+.txt", "-rf", "new\nline", "not-utf8-\udcff"]


def test_names_stay_as_they_are(box, name):
    for each in NAMES:
        box.files.write(f"{name}/one/{each}", each)
    box.files.write_many({f"batch/{each}": each for each in NAMES}, folder=name)
    for folder in "one", "batch":
        entries = box.files.list(f"{name}/{folder}")
        assert sorted(entry.name for entry in entries) == sorted(NAMES)
        for entry in entries:
            assert entry.owner == "user"
            assert box.files.read(entry.path) == os.fsencode(entry.name)


@pytest.mark.parametrize("size", [0, 20 << 10, 200 << 10, 20 << 20])
def test_sizes(box, size, tmp_path):
    data = random.Random(size).randbytes(size)
    (tmp_path / "random").write_bytes(data)
    assert box.files.upload(tmp_path / "random").size == size
    assert box.run("sha256sum random").stdout.split()[0] == hashlib.sha256(data).hexdigest()
    assert box.files.download("random", tmp_path / "new" / "copy").read_bytes() == data


def test_kinds_of_data(box, name):
    partly_read = io.BytesIO(b"..data")
    partly_read.read(2)
    for data in "data", bytearray(b"data"), partly_read, io.StringIO("data"), iter([b"da", b"", b"ta"]):
        box.files.write(name, "")
        box.files.write(name, data)
        assert box.files.read_text(name) == "data"
    assert [box.files.read(name, offset=1, length=length) for length in (2, 0, None)] == [b"at", b"", b"ata"]
    with pytest.raises(TypeError, match="dict cannot be written"):
        box.files.write(name, {"a": 1})


def test_a_source_that_fails_leaves_the_old_file(box, name):
    def failing():
        yield b"half"
        raise OSError("my disk")

    box.files.write(name, "old")
    with pytest.raises(OSError, match=r"^my disk$"):
        box.files.write(name, failing())
    assert box.files.read(name) == b"old"


def test_owners_and_modes(box, name):
    box.files.write(f"{name}/q/r.txt", "x", mode=0o600)
    assert box.files.stat(f"{name}/q/r.txt").mode == 0o600
    assert box.run(f"touch {name}/q/s && rm -r {name}").ok
    assert box.files.mkdir(f"/var/tmp/{name}/out", mode=0o700).mode == 0o700
    assert box.files.stat("/var/tmp").mode == 0o1777
    assert box.files.chmod(f"/var/tmp/{name}/out", 0).mode == 0
    assert box.files.as_user("root").write(f"/etc/{name}", "x").owner == "root"


def test_file_errors_subclass_the_built_in_exceptions(box, name, tmp_path):
    with pytest.raises(FileNotFoundError, match=name) as raised:
        box.files.read(name)
    assert isinstance(raised.value, paddock.NotFoundError) and raised.value.code == "file_not_found"
    with pytest.raises(PermissionError):
        box.files.write("/etc/hosts-2", bytes(8 << 20))
    box.files.write_many({"a": "a", "b": "b"}, folder=name)
    with pytest.raises(FileExistsError):
        box.files.move(f"{name}/a", f"{name}/b")
    box.files.move(f"{name}/a", f"{name}/b", overwrite=True)
    assert box.files.read(f"{name}/b") == b"a" and box.files.is_dir(name)
    assert not box.files.exists(f"{name}/b/below")
    with pytest.raises(IsADirectoryError, match="name the file"):
        box.files.download(f"{name}/b", tmp_path)
    box.files.remove(name, recursive=True)
    assert not box.files.exists(name) and not box.files.is_dir(name)


def test_a_list_of_several_pages(box, name):
    box.files.write_many({f"d/{n}": "" for n in range(1001)}, folder=f"/dev/shm/{name}")
    assert len({entry.path for entry in box.files.list(f"/dev/shm/{name}", depth=2)}) == 1002


def test_a_directory_survives_upload_and_download(box, name, tmp_path):
    source = tmp_path / name
    (source / "empty").mkdir(parents=True)
    (source / ("long" * 50)).write_text("#!/bin/sh")
    (source / ("long" * 50)).chmod(0o700)
    (source / NAMES[-1]).write_text("odd")
    os.utime(source / NAMES[-1], (1e9, 1e9))
    (source / "link").symlink_to("/etc/passwd")
    os.mkfifo(source / "pipe")
    box.files.upload(source)
    box.run(["ln", "-s", name, f"{name}-link"], check=True)

    copy = box.files.download(f"{name}-link", tmp_path / "copy")
    assert sorted(os.listdir(copy)) == ["empty", "link", "long" * 50, NAMES[-1]]
    assert (copy / ("long" * 50)).stat().st_mode & 0o777 == 0o700
    assert (copy / NAMES[-1]).stat().st_mtime == 1e9
    assert os.readlink(copy / "link") == "/etc/passwd"


def test_a_download_does_not_follow_a_link_from_an_earlier_download(box, name, tmp_path):
    (outside := tmp_path / "outside").mkdir()
    box.run(f"mkdir {name}; ln -s {outside} {name}/d; ln -s {outside}/f {name}/f", check=True)
    copy = box.files.download(name, tmp_path / "copy")
    box.run(f"cd {name}; rm d f; mkdir d; echo x > d/x; echo x > f", check=True)
    for remote, local in (name, copy), (f"{name}/d", copy / "d"):
        with pytest.raises(paddock.TransferError, match="is a link"):
            box.files.download(remote, local)
    assert box.files.download(f"{name}/f", copy / "f").read_text() == "x\n"
    assert os.listdir(outside) == []


def test_a_watch_continues_where_the_last_loop_stopped(box, name):
    box.files.mkdir(name)
    with box.files.watch(name, recursive=True) as watch:
        box.files.mkdir(f"{name}/a")
        first = next(iter(watch))
        box.files.remove(f"{name}/a")
        second = next(iter(watch))
    assert [(each.type, each.path) for each in (first, second)] == [
        (kind, f"/home/user/{name}/a") for kind in ("create", "remove")
    ]
    with pytest.raises(paddock.NotFoundError):
        list(watch)
