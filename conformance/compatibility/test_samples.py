"""What each release stored still opens. Its root secret guards nothing else."""

import contextlib
import lzma
import shutil
from pathlib import Path

import pytest

import minibox
from conformance.compatibility.make_samples import SECRET
from conformance.scenario import load
from conformance.session import play
from minibox import _backends
from minibox._abi.utpm import SealHeader
from minibox._backends.base import Launch
from minibox._launch.root import root_secret
from minibox._module import builder
from minibox._vault import blobs
from minibox.model._keys import encrypt

RELEASES = sorted(Path(__file__).with_name("samples").iterdir())
UNSEAL = ["/bin/busybox", "sh", "-c", "read b; echo $b >$0; read s <$0; echo $s"]
UNSEAL += ["/dev/minibox/unseal"]

pytestmark = pytest.mark.usefixtures("release")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    for packed in tmp_path.glob("*.xz"):
        packed.with_suffix("").write_bytes(lzma.decompress(packed.read_bytes()))


def reseal(blob, state="state"):
    Path("old").write_bytes(blob)
    blobs.reseal(b"old", Path("new"), b"\x09" * 32, Path(state))


def test_an_image_runs_and_opens_the_blob_that_it_sealed(backend):
    image, root = Path("sealer.box").read_bytes(), root_secret(Path("state"))
    with open("sealer.blob", "rb") as blob, open("opened", "wb") as opened:
        launch = Launch(image, 64 << 20, (blob.fileno(), opened.fileno(), None), root=root)
        with contextlib.closing(_backends.get(backend).start(launch)) as box:
            with box.channel.makefile("rb") as channel:
                said = channel.read()
            box.wait()
    assert bytes.fromhex(Path("sealer.identity").read_text()) in said
    assert Path("opened").read_bytes() == SECRET


def test_a_blob_is_resealed_for_todays_runtime(command):
    def unseal(line):
        return minibox.run(UNSEAL, stdin=line, state="state", capture_output=True).stdout.strip()

    line = Path("sealer.blob").read_bytes().hex().encode() + b"\n"
    assert unseal(line) == b""
    Path("old").write_bytes(line)
    options = ["--identity", minibox.measure(UNSEAL), "--state", "state"]
    assert command("vault", "reseal", "old", "new", *options).returncode == 0
    assert unseal(Path("new").read_bytes()) == SECRET


def test_resealing_does_not_make_a_third_partys_blob_the_programs_own():
    own = SealHeader.unpack(Path("sealer.blob").read_bytes())
    header = SealHeader(own.magic, own.version, b"\7" * 32, own.recipient)
    reseal(encrypt(root_secret(Path("state")), header, b"planted"))
    new = SealHeader.unpack(Path("new").read_bytes())
    assert (new.sealer, new.recipient) == (b"\7" * 32, b"\x09" * 32)


@pytest.mark.parametrize(
    ("change", "state", "status", "message"),
    [
        (lambda blob: blob[:20], "state", 125, "old is not a blob"),
        (lambda blob: blob[:4] + b"\2" + blob[5:], "state", 125, "old has version 2, and"),
        (lambda blob: blob[:-1], "state", 122, "old was changed"),
        (lambda blob: blob, "elsewhere", 122, "another --state"),
    ],
    ids=["short", "later", "damaged", "foreign"],
)
def test_a_blob_that_does_not_open_is_not_resealed(change, state, status, message):
    with pytest.raises(minibox.MiniBoxError, match=message) as caught:
        reseal(change(Path("sealer.blob").read_bytes()), state)
    assert (caught.value.status, Path("new").exists()) == (status, False)


def test_a_module_keeps_its_identity_and_answers(backend):
    with minibox.Module("dice.module", {"roll": lambda: 4}, backend=backend) as dice:
        assert dice.identity == Path("dice.identity").read_text().strip()
        assert dice.call("play", 2, "name") == ("Name", b"\4\0", 8)


def test_a_declaration_gives_the_same_names_in_c():
    builder.generate(Path("dice.gates"), Path())
    wanted = "uint32_t dice_play(uint8_t rounds, char name[17], uint8_t last[2]);"
    assert wanted in Path("dice_module.h").read_text()
    assert "minibox_load_dice(const char *path," in Path("dice_host.h").read_text()


def test_a_manifest_runs(tmp_path):
    Path("out").mkdir()
    done = minibox.run(manifest="manifest.toml", stdin=b"", capture_output=True)
    assert (done.status, done.stdout) == (0, b"routed\n")
    assert done.messages == (f"would create {tmp_path}/out/new",)


def test_a_later_manifest_is_refused_by_its_version():
    text = Path("manifest.toml").read_text()
    Path("named.toml").write_text(f"version = 1\n{text}")
    assert minibox.measure(manifest="named.toml") == minibox.measure(manifest="manifest.toml")
    Path("later.toml").write_text(f"version = 2\nnovelty = true\n{text}")
    with pytest.raises(minibox.MiniBoxError, match="it has version 2, and this MiniBox reads 1"):
        minibox.measure(manifest="later.toml")


def test_a_trace_is_replayed():
    class Watchful(minibox.Policy):
        def check(self, call):
            return minibox.Verdict.ALLOW

    calls = [each.call for each in minibox.replay("cat.trace", policy=Watchful())]
    assert len(calls) == len(Path("cat.trace").read_text().splitlines())
    assert minibox.Call("open", path="/etc/passwd", flags=0) in calls


def test_saved_scenarios_are_played(shelf):
    target, saved = shelf.target("host"), [*map(load, sorted(Path("scenarios").iterdir()))]
    playable = [each for each in saved if not each.lacking(target.capabilities)]
    assert len(playable) > len(saved) / 2
    for scenario in playable:
        assert len(play(target, scenario).steps) >= len(scenario.steps) > 0
