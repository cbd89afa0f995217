"""The owner's key pair: P-256, in the files that OpenSSL reads and writes."""

import contextlib
import os
from collections.abc import Callable
from dataclasses import replace

from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat

from .._abi.vault import KEY_SIZE, OWNER_KEY_LABEL, BlockPointer, OwnerCopy, VaultHeader
from .._errors import MiniBoxError
from .._launch.files import read_limited
from .._p256 import CURVE, exchange, point_of, sign
from .._text import shown
from .layout import derive

PrivateKey = ec.EllipticCurvePrivateKey

_KEY_FILE_LIMIT = 1 << 20
_NONCE = BlockPointer().nonce
_HINT = "`minibox vault keygen` makes a pair"


def _parse(data: bytes, *parsers: Callable[[bytes], object]) -> object:
    for parse in parsers:
        with contextlib.suppress(ValueError, TypeError, UnsupportedAlgorithm):
            return parse(data.removeprefix(b"\xef\xbb\xbf"))
    return None


def load_public(path: bytes) -> bytes:
    """Return the key as a point."""
    data = read_limited(path, "--owner", _KEY_FILE_LIMIT)
    if b"PRIVATE KEY" in data:
        raise MiniBoxError(f"--owner {shown(path)} is a private key; give its public half")
    key = _parse(data, serialization.load_pem_public_key, serialization.load_der_public_key)
    if not isinstance(key, ec.EllipticCurvePublicKey) or key.curve.name != CURVE.name:
        raise MiniBoxError(f"--owner {shown(path)} is not a P-256 public key; {_HINT}")
    return point_of(key)


def load_private(path: bytes) -> PrivateKey:
    key = _parse(
        read_limited(path, "--key", _KEY_FILE_LIMIT),
        lambda data: serialization.load_pem_private_key(data, None),
        lambda data: serialization.load_der_private_key(data, None),
    )
    if not isinstance(key, PrivateKey) or key.curve.name != CURVE.name:
        raise MiniBoxError(f"--key {shown(path)} is not an unencrypted P-256 private key; {_HINT}")
    return key


def generate(path: bytes) -> None:
    """Write a private key, and its public half beside it. Nothing is overwritten."""
    key = ec.generate_private_key(CURVE)
    private = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo)
    halves = {path: (private, 0o600), path + b".pub": (public, 0o644)}
    for name in filter(os.path.lexists, halves):
        raise MiniBoxError(f"{shown(name)} exists already")
    for name, (text, mode) in halves.items():
        with open(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(text)


def _wrapping(key: PrivateKey, point: bytes) -> AESGCM:
    return AESGCM(derive(exchange(key, point), OWNER_KEY_LABEL))


def copy_for(owner: bytes, folder_key: bytes) -> OwnerCopy:
    ephemeral = ec.generate_private_key(CURVE)
    sealed = _wrapping(ephemeral, owner).encrypt(_NONCE, folder_key, None)
    return OwnerCopy(owner, point_of(ephemeral), sealed[:KEY_SIZE], sealed[KEY_SIZE:])


def open_copy(key: PrivateKey, copy: OwnerCopy) -> bytes | None:
    try:
        return _wrapping(key, copy.ephemeral).decrypt(_NONCE, copy.encrypted + copy.tag, None)
    except (InvalidTag, ValueError):
        return None


def signed(key: PrivateKey, header: VaultHeader) -> VaultHeader:
    body = header.pack()[: VaultHeader.OFFSETS["signature"]]
    return replace(header, signature=sign(key, body))
