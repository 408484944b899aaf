import e2b
import pytest
from conftest import sh


def test_volumes(sdk, name):
    volume = sdk.Volume.create(name)
    volume.make_dir("/in", uid=1000, gid=1000)
    assert volume.write_file("/in/a", "from outside", mode=0o640, uid=1000).size == 12
    assert [v.name for v in sdk.Volume.list()] == [name]

    box = sdk.Sandbox.create(volume_mounts={"/data": name})
    assert sh(box, "cd /data/in; printf 'from inside' > b; stat -c %a a; cat a") == "640\nfrom outside"
    box.kill()

    volume = sdk.Volume.connect(volume.volume_id)
    assert volume.read_file("/in/b") == "from inside"
    assert volume.update_metadata("/in/b", mode=0o600).mode == 0o600
    volume.remove("/in/a")
    assert [(e.path, e.uid) for e in volume.list("/in")] == [("/in/b", 1000)]
    assert [sdk.Volume.destroy(volume.volume_id) for _ in range(2)] == [True, False]


def test_builds_and_tags(sdk, name, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "note").write_text("copied")
    recipe = (
        e2b.Template(file_context_path=tmp_path)
        .from_image("debian:13")
        .copy("src", "/app", mode=0o750, user="user")
        .set_envs({"WORD": 'a "b"'})
        .set_workdir("/app")
        .run_cmd('echo "$WORD" $(id -un) > built')
        .set_start_cmd("echo started > /app/started; sleep 6000", e2b.wait_for_file("/app/started"))
    )
    log = []
    built = sdk.Template.build(recipe, name, tags=["v1"], memory_mb=256, on_build_logs=log.append)
    assert any("built" in entry.message for entry in log)
    assert sdk.Template.assign_tags(f"{name}:v1", "stable").build_id == built.build_id
    sdk.Template.remove_tags(name, "v1")
    assert [tag.tag for tag in sdk.Template.get_tags(name)] == ["stable"]
    assert (sdk.Template.exists(name), sdk.Template.exists("absent")) == (True, False)

    box = sdk.Sandbox.create(f"{name}:stable")
    assert sh(box, "cat built started note; stat -c ' %a' note") == 'a "b" user\nstarted\ncopied 750'
    assert box.get_info().memory_mb == 256

    failing = e2b.Template().from_template(f"{name}:stable").run_cmd("true").run_cmd("exit 7")
    with pytest.raises(e2b.BuildException, match="7"):
        sdk.Template.build(failing, name)
