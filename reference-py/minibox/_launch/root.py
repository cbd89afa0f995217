"""The platform's root secret, for monitors that have no TPM: a file in the state folder."""

import hashlib
import os
import re
from pathlib import Path

from .._abi.utpm import ROOT_SIZE
from .._errors import BROKEN_CONTRACT, MiniBoxError
from .._folders import publish
from .._text import shown

# Format 1: this line, the secret, and SHA-256 of both, which tells damage from another root.
_HEADER = b"MiniBox root 1\n"
_ANY_HEADER = re.compile(rb"MiniBox root ([1-9][0-9]{0,8})\n")


def _encode(secret: bytes) -> bytes:
    return _HEADER + secret + hashlib.sha256(_HEADER + secret).digest()


def root_secret(state: Path) -> bytes:
    """Return the secret, making it on first use. Raises OSError if the folder cannot be used."""
    path = state / "root"
    if not path.exists():
        publish(path, _encode(os.urandom(ROOT_SIZE)))
    with path.open("rb") as file:
        stored = file.read(4096)
    if (named := _ANY_HEADER.match(stored)) and named[0] != _HEADER:
        raise MiniBoxError(
            f"{shown(str(path))} has version {named[1].decode()}, and this MiniBox reads 1"
        )
    secret = stored[len(_HEADER) : len(_HEADER) + ROOT_SIZE]
    if stored != _encode(secret):
        raise MiniBoxError(
            f"{shown(str(path))} is damaged; restore it, or remove it and lose what was sealed "
            "under it",
            BROKEN_CONTRACT,
        )
    return secret
