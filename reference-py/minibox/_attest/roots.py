"""Makes and loads roots."""

import os
from pathlib import Path

from .._errors import MiniBoxError
from .._launch.files import read_limited
from .._launch.settings import Name
from .._text import shown
from ..model._keys import public_quote_key, public_seal_key
from . import tpm
from .formats import FILE_LIMIT, HOLDERS, Evidence, Root, TpmEvidence, has_tpm


def parse(data: bytes, name: str = "the root") -> Root:
    try:
        root = Root.parse(data)
        if has_tpm(root.backend) != (root.tpm is not None):
            raise ValueError(f"is damaged at 'tpm': it does not suit {root.backend}")
    except ValueError as error:
        raise MiniBoxError(f"{name} {error}") from None
    return root


def load(path: Name) -> Root:
    """Read what `minibox root` has printed."""
    name = os.fsencode(path)
    return parse(read_limited(name, "root", FILE_LIMIT), f"root {shown(name)}")


def _root(backend: str, **parts: object) -> Root:
    return Root.model_validate({"backend": backend, "held_by": HOLDERS[backend], **parts})


def _of_boot(backend: str, boot: TpmEvidence) -> Root:
    keys = {"quote_key": boot.quote_key, "sealing_key": boot.sealing_key}
    return _root(backend, **keys, tpm=tpm.measured(boot))


def of_evidence(path: Name) -> Root:
    """Take a machine's word for its own TPM and boot."""
    name = os.fsencode(path)
    try:
        evidence = Evidence.parse(read_limited(name, "evidence", FILE_LIMIT))
        if not evidence.tpm or not has_tpm(evidence.backend):
            raise ValueError("has no part from a TPM")
    except ValueError as error:
        raise MiniBoxError(f"evidence {shown(name)} {error}") from None
    return _of_boot(evidence.backend, evidence.tpm)


def of_backend(backend: str, state: Path) -> Root:
    """Return a backend's root, which is made on first use. A hypervisor is booted to ask it."""
    from .. import _backends
    from .._folders import native_part, unusable
    from .._launch.root import root_secret

    _backends.check_name(backend)
    if backend == "auto":
        backend = "model" if _backends.get("kvm").problem() else "kvm"
    if not has_tpm(backend):
        try:
            secret = root_secret(state)
        except OSError as error:
            raise unusable(state, error) from None
        keys = {"quote_key": public_quote_key(secret), "sealing_key": public_seal_key(secret)}
        return _root(backend, **keys)

    from .._guest.backend import boot_proof

    machine = vars(_backends.get(backend))["MACHINE"]
    root = _of_boot(backend, tpm.from_proof(boot_proof(machine, state)))
    assert root.tpm
    if root.tpm.hypervisor != tpm.authenticode(native_part("hypervisor").read_bytes()):
        raise MiniBoxError("the firmware has measured another hypervisor than this installation's")
    return root
