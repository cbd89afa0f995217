"""P-256 as MiniBox's formats have it: a key is an uncompressed point, a signature is r and s."""

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

CURVE = ec.SECP256R1()
_SCALAR_SIZE = 32


def point_of(key: ec.EllipticCurvePrivateKey | ec.EllipticCurvePublicKey) -> bytes:
    public = key.public_key() if isinstance(key, ec.EllipticCurvePrivateKey) else key
    return public.public_bytes(Encoding.X962, PublicFormat.UncompressedPoint)


def exchange(ours: ec.EllipticCurvePrivateKey, theirs: bytes) -> bytes:
    """Return the shared secret. Raises ValueError unless `theirs` is a point of the curve."""
    return ours.exchange(ec.ECDH(), ec.EllipticCurvePublicKey.from_encoded_point(CURVE, theirs))


def sign(key: ec.EllipticCurvePrivateKey, message: bytes) -> bytes:
    """Sign by ECDSA with SHA-256, and with the nonce of RFC 6979, as BearSSL does."""
    scheme = ec.ECDSA(hashes.SHA256(), deterministic_signing=True)
    r, s = utils.decode_dss_signature(key.sign(message, scheme))
    return r.to_bytes(_SCALAR_SIZE) + s.to_bytes(_SCALAR_SIZE)


def verifies(point: bytes, r: bytes, s: bytes, message: bytes) -> bool:
    signature = utils.encode_dss_signature(int.from_bytes(r), int.from_bytes(s))
    try:
        key = ec.EllipticCurvePublicKey.from_encoded_point(CURVE, point)
        key.verify(signature, message, ec.ECDSA(hashes.SHA256()))
    except (InvalidSignature, ValueError):
        return False
    return True


def is_signed(point: bytes, signed: bytes) -> bool:
    """Check a message that ends with its signature."""
    message, signature = signed[: -2 * _SCALAR_SIZE], signed[-2 * _SCALAR_SIZE :]
    return verifies(point, signature[:_SCALAR_SIZE], signature[_SCALAR_SIZE:], message)
