"""The µTPM's cryptography. It is loaded on first use, since most programs never need it."""

from collections.abc import Callable
from itertools import count

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from .. import _p256
from .._abi.utpm import (
    OUTSIDE_BLOB_LABEL,
    OUTSIDE_KEY_LABEL,
    OUTSIDE_MAGIC,
    QUOTE_KEY_LABEL,
    QUOTE_KEY_SIZE,
    SEAL_KEY_LABEL,
    SEAL_NONCE_SIZE,
    SEAL_SIZE,
    SEAL_VERSION,
    SealHeader,
)

# FIPS 186-5, by way of SP 800-186, section 3.2.1.3.
_P256_ORDER = 0xFFFFFFFF00000000FFFFFFFFFFFFFFFFBCE6FAADA7179E84F3B9CAC2FC632551


def _derive(root: bytes, label: str, context: bytes) -> bytes:
    return HKDF(hashes.SHA256(), 32, salt=None, info=label.encode() + context).derive(root)


def encrypt(root: bytes, header: SealHeader, data: bytes) -> bytes:
    cipher = AESGCM(_derive(root, SEAL_KEY_LABEL, header.recipient))
    return header.pack() + cipher.encrypt(header.nonce, data, header.pack())


def _outside_key(ours: ec.EllipticCurvePrivateKey, theirs: bytes, context: bytes) -> bytes:
    """Raises ValueError unless `theirs` is an uncompressed point of the curve."""
    if not theirs.startswith(b"\x04"):
        raise ValueError("the key is not an uncompressed P-256 point")
    return _derive(_p256.exchange(ours, theirs), OUTSIDE_BLOB_LABEL, context)


def seal_from_outside(
    public_key: bytes, recipient: bytes, data: bytes, entropy: Callable[[int], bytes]
) -> bytes:
    """Return a blob for an identity on the platform whose `seal_key` is given.

    `entropy(n)` returns n secret random bytes. Anyone can make such a blob, so the data must prove
    where it comes from.
    """
    if len(data) > SEAL_SIZE - QUOTE_KEY_SIZE:
        raise ValueError(f"a blob from outside holds at most {SEAL_SIZE - QUOTE_KEY_SIZE} bytes")
    ephemeral = _private_key(entropy(32), OUTSIDE_KEY_LABEL)
    point, nonce = _p256.point_of(ephemeral), entropy(SEAL_NONCE_SIZE)
    header = SealHeader(OUTSIDE_MAGIC, SEAL_VERSION, recipient=recipient, nonce=nonce).pack()
    cipher = AESGCM(_outside_key(ephemeral, public_key, recipient + point))
    return header + cipher.encrypt(nonce, data, header) + point


def decrypt(root: bytes, identity: bytes, blob: bytes) -> bytes | None:
    """Return what a blob holds, or None unless it was sealed to this identity under this root."""
    header, body = SealHeader.unpack(blob), blob[SealHeader.SIZE :]
    try:
        if header.magic == OUTSIDE_MAGIC:
            body, point = body[:-QUOTE_KEY_SIZE], body[-QUOTE_KEY_SIZE:]
            key = _outside_key(_private_key(root, OUTSIDE_KEY_LABEL), point, identity + point)
        else:
            key = _derive(root, SEAL_KEY_LABEL, identity)
        return AESGCM(key).decrypt(header.nonce, body, header.pack())
    except (InvalidTag, ValueError):
        return None


def _private_key(root: bytes, label: str) -> ec.EllipticCurvePrivateKey:
    tries = (int.from_bytes(_derive(root, label, bytes([n]))) for n in count())
    return ec.derive_private_key(next(n for n in tries if 0 < n < _P256_ORDER), _p256.CURVE)


def public_quote_key(root: bytes) -> bytes:
    return _p256.point_of(_private_key(root, QUOTE_KEY_LABEL))


def public_seal_key(root: bytes) -> bytes:
    return _p256.point_of(_private_key(root, OUTSIDE_KEY_LABEL))


def sign(root: bytes, body: bytes) -> bytes:
    return _p256.sign(_private_key(root, QUOTE_KEY_LABEL), body)
