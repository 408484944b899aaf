import pickle
import signal
from datetime import timedelta
from pathlib import PurePosixPath

import pytest
from support import until

import paddock


def read_until(command, text):
    seen = ""
    for output in command.stream():
        if text in (seen := seen + output.text):
            return seen
    raise AssertionError(f"the command exited after {seen!r}")


def test_a_script_and_its_result(box):
    result = box.run(
        'echo "$A in $PWD as $(whoami)"; cat >&2; exit 3', env={"A": "é"}, cwd="/tmp", user="root", stdin="in"
    )
    assert (result.stdout, result.stderr, result.exit_code, result.ok) == ("é in /tmp as root\n", "in", 3, False)
    assert result.started_at <= result.ended_at and result.ended_at.tzinfo


def test_arguments_are_passed_as_they_are(box):
    assert box.run(["printf", "%s|", "$HOME", "a b", "; ls", PurePosixPath("/x")]).stdout == "$HOME|a b|; ls|/x|"


def test_a_failure_raises_only_when_checked(box):
    result = box.run(["no_such_tool_42", "--help"])
    assert result.exit_code == 127 and "no_such_tool_42" in result.stderr
    with pytest.raises(paddock.CommandFailedError, match="status 4\nwhy") as raised:
        box.run("echo why >&2; exit 4", check=True)
    assert pickle.loads(pickle.dumps(raised.value)).result.exit_code == 4


def test_characters_survive_chunk_borders(box):
    pieces = []
    result = box.run("printf a; yes 語 | head -n 100000 | tr -d '\\n'", on_stdout=pieces.append)
    assert result.stdout_bytes == 300_001
    assert "".join(pieces) == result.stdout == "a" + "語" * 100_000


def test_a_character_that_is_written_in_halves(box):
    command = box.start(r"printf 'a\350\252'; read; printf '\236\350'", stdin_open=True)
    outputs = command.stream()
    assert (first := next(outputs)).text == "a" and first.data == b"a\xe8\xaa"
    command.write("\n")
    assert "".join(output.text for output in outputs) == "語\ufffd"
    assert command.info.exit_code == 0


def test_bytes_that_are_not_text(box):
    result = box.run(r"printf 'ok\377\376end'")
    assert (result.raw_stdout, result.stdout, result.ok) == (b"ok\xff\xfeend", "ok\ufffd\ufffdend", True)
    assert box.run(["cat"], stdin=bytes(range(256))).raw_stdout == bytes(range(256))


def test_max_output_keeps_the_exit_code_and_whole_characters(box):
    result = box.run("printf 語語; exit 2", max_output=4)
    assert (result.stdout, result.truncated, result.exit_code, result.stdout_bytes) == ("語", True, 2, 6)


@pytest.fixture(scope="session")
def fifty_megabytes():
    with paddock.Sandbox.create() as box:
        yield box.id, box.start("yes abcdefg | head -c 50000000 | tee big").id


def test_fifty_megabytes(sdk, fifty_megabytes):
    box = sdk.Sandbox.connect(fifty_megabytes[0])
    command = box.command(fifty_megabytes[1])
    assert sum(map(len, command.output())) == sum(map(len, box.files.stream("big"))) == 50_000_000
    result = command.wait()
    assert (result.truncated, result.exit_code, len(result.stdout)) == (True, 0, 1 << 20)


def test_stdin_is_empty_and_background_children_do_not_delay_the_exit(fresh):
    assert fresh.run("sort; echo finished").stdout == "finished\n"
    assert fresh.run("sleep 600 & echo launched").stdout == "launched\n"
    until(lambda: ["sleep", "600"] in [process.argv for process in fresh.processes()])


def test_a_timeout(box):
    result = box.run("sleep 600", timeout=timedelta(milliseconds=50))
    assert (result.exit_code, result.timed_out) == (124, True)


def test_two_handles_share_stdin(box):
    first = box.start(["cat"], stdin_open=True)
    second = box.command(first.id)
    first.write("one ")
    second.write(b"x" * 2_500_000)
    first.write(" three")
    second.close_stdin()
    assert first.wait(max_output="4m").stdout == "one " + "x" * 2_500_000 + " three"
    assert b"".join(second.output(offset=2_500_004)) == b" three"
    assert first.id in [command.id for command in box.commands()]


def test_a_terminal(box):
    shell = box.start(terminal=(100, 30))
    shell.write("stty size; read; stty size; exit 6\n")
    read_until(shell, "30 100")
    # Resize while `read` is running. At a prompt, readline could write the old size back.
    shell.resize(120, 40)
    shell.write("\n")
    result = shell.wait()
    assert "40 120" in result.stdout and result.exit_code == 6


def test_signals(box):
    command = box.start("trap 'exit 9' TERM; echo ready; while :; do sleep 0.05; done", background=True)
    read_until(command, "ready")
    assert [output.text for output in command.stream(follow=False, stdout_offset=2)] == ["ady\n"]
    assert command.refresh().exit_code is None
    command.signal(signal.SIGTERM)
    assert command.wait().exit_code == 9


def test_leaving_a_with_block_kills_the_command(box):
    with box.start("sleep 600") as command:
        pass
    assert command.wait().exit_code == 137
    with box.start("true") as command:
        box.command(command.id).wait()
    assert command.wait().ok


def test_a_failing_callback_kills_the_command(box, name):
    with pytest.raises(ZeroDivisionError):
        box.run(f"echo {name}; sleep 600", on_stdout=lambda _: 1 / 0)
    assert [command.info.exit_code for command in box.commands() if name in (command.info.script or "")] == [137]
