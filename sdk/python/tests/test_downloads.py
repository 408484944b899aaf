"""A download never damages the user's own files."""

import os
import stat
from pathlib import Path

import pytest

import paddock
from paddock._stage import staged


def contents(folder: Path) -> dict[Path, tuple[int, bytes]]:
    return {path: (path.lstat().st_mode, path.read_bytes() if path.is_file() else b"") for path in folder.rglob("*")}


def write(folder: Path, *names: str) -> None:
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("mine")
        (folder / name).chmod(0o600)


@pytest.mark.parametrize(
    ("existing", "incoming"),
    [
        (".git/HEAD", ".git/hooks/pre-commit"),
        ("a/b/.git/HEAD", "a/b/.git/config"),
        ("a/.git", "a/.git"),
        (".git/HEAD", ".GIT/config"),
        (".git/HEAD", ".g\u200cit/config"),
        (".git/HEAD src/main.py", "src/.git/config"),
        ("bare/HEAD bare/objects/x bare/refs/x", "bare/hooks/update"),
    ],
)
def test_a_repository_is_left_alone(box: paddock.Sandbox, name: str, tmp_path: Path, existing: str, incoming: str):
    box.files.write_many({"-first": "theirs", incoming: "theirs"}, folder=name)
    write(tmp_path, *existing.split())
    before = contents(tmp_path)
    for remote, local in (name, tmp_path), (f"{name}/{incoming}", tmp_path / incoming):
        with pytest.raises(paddock.TransferError, match="force=True"):
            box.files.download(remote, local)
        assert contents(tmp_path) == before
    box.files.download(name, tmp_path, force=True)
    assert (tmp_path / incoming).read_text() == "theirs"


def test_existing_files_keep_their_modes(box: paddock.Sandbox, name: str, tmp_path: Path):
    box.files.write_many({".env": "theirs", "new/.git/HEAD": "theirs"}, folder=name)
    write(tmp_path, ".env", "lone", ".git/HEAD")
    box.files.download(name, tmp_path)
    box.files.download(f"{name}/.env", tmp_path / "lone")
    for file in tmp_path / ".env", tmp_path / "lone":
        assert (stat.S_IMODE(file.stat().st_mode), file.read_text()) == (0o600, "theirs")
    assert (tmp_path / "new/.git/HEAD").exists()

    box.files.chmod(f"{name}/.env", 0o755)
    assert box.files.upload(tmp_path / "lone", f"{name}/.env").mode == 0o755
    assert box.files.upload(tmp_path / "lone", f"{name}/fresh").mode == 0o600


def test_a_download_that_fails_changes_nothing(box: paddock.Sandbox, name: str, tmp_path: Path):
    box.files.write_many({"a": "theirs", "new/b": "theirs", "z": "theirs"}, folder=name)
    write(tmp_path, "a", "z/inner")
    before = contents(tmp_path)
    with pytest.raises(IsADirectoryError):
        box.files.download(name, tmp_path)
    assert contents(tmp_path) == before


def test_an_interrupted_download_leaves_nothing(tmp_path: Path):
    with pytest.raises(KeyboardInterrupt), staged(tmp_path / "new" / "folder", force=False) as copy:
        write(copy, "read-only/file")
        (copy / "read-only").chmod(0o500)
        raise KeyboardInterrupt
    assert os.listdir(tmp_path) == []
