"""The chain to the TPM, on `svm` under UEFI with swtpm. test_tpm_matrix.py has the rarer cases."""

import json
import subprocess
from dataclasses import replace

import pytest

import minibox
from conformance.attest import rig
from minibox._abi.measured_boot import ROOT_TAKEN_EVENT
from minibox._attest import tpm
from minibox._backends import svm
from minibox._folders import native_part
from minibox._guest import software_tpm
from minibox._launch.planning import plan
from minibox.model._keys import public_quote_key

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("tpm")]

POLICY = "pcr:sha256:0,2,4"
ATTRIBUTES = "fixedtpm|fixedparent|sensitivedataorigin|adminwithpolicy|noda|sign"


def test_the_chain_verifies(platform):
    claims = platform.verify(platform.evidence)
    assert (claims.backend, claims.dma_protection, claims.status) == ("svm", True, 0)
    measured = tpm.authenticode(native_part("hypervisor").read_bytes())
    assert json.loads(platform.root)["tpm"]["hypervisor"] == measured.hex()


def test_the_broker_alone_writes_the_same_chain(first_boot):
    platform, _, evidence = first_boot
    known = {"nonce": rig.NONCE, "identity": plan(rig.ECHO).image().identity().hex()}
    claims = minibox.verify(evidence.encode(), root=platform.root, stdout=b"hello\n", **known)
    assert claims.backend == "svm"


def test_tpm2_checkquote_accepts_the_quote(platform, tmp_path):
    for name in ("key", "quote", "signature"):
        (tmp_path / name).write_bytes(platform.part(name))
    check = ["tpm2_checkquote", "-u", "key", "-m", "quote", "-s", "signature", "-g", "sha256"]
    done = subprocess.run(check, cwd=tmp_path, capture_output=True)
    assert done.returncode == 0, done.stderr
    (tmp_path / "quote").write_bytes(platform.part("quote")[:-4] + b"fake")
    assert subprocess.run(check, cwd=tmp_path, capture_output=True).returncode != 0


def test_root_in_the_guest_finds_no_tpm(first_boot):
    assert first_boot[1].split() == ["0", *["0x00000000"] * 10]


def test_the_tpm_gives_the_root_only_while_the_hypervisor_boots(platform, tmp_path):
    """With the TPM in reach, a changed hypervisor and a later OS both fail at the same step."""
    log, root = platform.part("event_log"), json.loads(platform.root)
    hmac = f"hmac --key-context key --auth {POLICY} --hash-algorithm sha256 data"
    create = f"createprimary -C o -G hmac -a {ATTRIBUTES} -L policy -c key"
    with rig.other_os(platform, tmp_path) as tools:
        tools.replay(log)
        tools.must("createpolicy --policy-pcr -l sha256:0,2,4 -L policy")
        tools.must(create)
        password = tools.must(hmac, b"MiniBox index 1").hex()
        salt = tools.must(f"nvread {platform.index} --size 32 --auth hex:{password}")
        assert public_quote_key(tools.must(hmac, salt)).hex() == root["quote_key"]

        tools.extend(4, [tpm.sha256(ROOT_TAKEN_EVENT.encode())])
        assert b"a policy check failed" in tools.run(hmac, salt).stderr

    changed = tpm.authenticode(rig.changed_hypervisor(tmp_path).read_bytes())
    with rig.other_os(platform, tmp_path) as tools:
        tools.replay(log.replace(bytes.fromhex(root["tpm"]["hypervisor"]), changed))
        tools.must(create)
        assert b"a policy check failed" in tools.run(hmac, salt).stderr
        assert tools.run(f"nvwrite {platform.index} -C o -i data", b"x").returncode != 0


def test_the_root_survives_a_restart(platform, tmp_path):
    result = rig.attest(tmp_path / "again", rig.UNSEAL, platform.blob)
    assert result.stdout == b"secret\n"
    assert platform.verify(tmp_path / "again").status == 0


def test_a_changed_hypervisor_neither_verifies_nor_unseals(platform, tmp_path):
    with rig.booted(replace(platform.machine, hypervisor=rig.changed_hypervisor(tmp_path))):
        result = rig.attest(tmp_path / "evidence", rig.UNSEAL, platform.blob)
    assert (result.status, result.stdout) == (0, b"\n")
    with pytest.raises(minibox.VerificationError, match=r"^hypervisor: it is \w{64}, not"):
        platform.verify(tmp_path / "evidence")


def test_a_missing_index_is_an_error(platform, tmp_path):
    with rig.other_os(platform, tmp_path) as tools:
        tools.must(f"nvundefine {platform.index}")
    with pytest.raises(minibox.MiniBoxError, match=f"NV index {platform.index} is miss") as caught:
        rig.attest(tmp_path / "evidence", "echo ran")
    assert caught.value.status == 122


def test_multiboot_has_no_root(tmp_path):
    with rig.booted(svm.MACHINE), pytest.raises(minibox.MiniBoxError, match="by Multiboot"):
        rig.attest(tmp_path / "evidence", "echo ran")
    assert not (tmp_path / "evidence").exists()


def test_one_tpm_serves_one_run(tmp_path):
    running = software_tpm.running(tmp_path / "state", b"")
    with running, pytest.raises(minibox.MiniBoxError, match="in use by another run"):
        rig.attest(tmp_path / "evidence", "echo ran")
