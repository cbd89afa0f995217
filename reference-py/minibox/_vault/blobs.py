"""`minibox vault reseal`: takes a program's sealed blob across an upgrade."""

import contextlib
import os
from pathlib import Path

from .._abi.utpm import SEAL_MAGIC, SEAL_NONCE_SIZE, SEAL_VERSION, SealHeader
from .._errors import BROKEN_CONTRACT, MiniBoxError
from .._launch.files import read_limited
from .._launch.root import root_secret
from .._output import created
from .._text import shown
from ..model import _keys

_FILE_LIMIT = 1 << 20


def _resealed(blob: bytes, identity: bytes, state: Path, name: str) -> bytes:
    old = SealHeader.unpack(blob.ljust(SealHeader.SIZE, b"\0"))
    if old.magic != SEAL_MAGIC or len(blob) < SealHeader.SIZE:
        raise MiniBoxError(f"{name} is not a blob that a program has sealed")
    if old.version != SEAL_VERSION:
        raise MiniBoxError(
            f"{name} has version {old.version}, and this MiniBox reads {SEAL_VERSION}"
        )
    root = root_secret(state)
    if (data := _keys.decrypt(root, old.recipient, blob)) is None:
        cause = "was changed, or was sealed under another --state or by a TPM's root"
        raise MiniBoxError(f"{name} {cause}", BROKEN_CONTRACT)
    # A program trusts a blob by its sealer, so one from a third party must not become its own.
    sealer = identity if old.sealer == old.recipient else old.sealer
    new = SealHeader(SEAL_MAGIC, SEAL_VERSION, sealer, identity, os.urandom(SEAL_NONCE_SIZE))
    return _keys.encrypt(root, new, data)


def reseal(path: bytes, output: Path, identity: bytes, state: Path) -> None:
    """A blob is bytes, as from the SDK, or a line of hex, as from /dev/minibox/seal."""
    blob = stored = read_limited(path, "blob", _FILE_LIMIT)
    with contextlib.suppress(ValueError):
        blob = bytes.fromhex(stored.decode())
    new = _resealed(blob, identity, state, shown(path))
    with created(output):
        output.write_bytes(new if blob == stored else f"{new.hex()}\n".encode())
