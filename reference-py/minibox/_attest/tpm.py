"""The links from a TPM's key to the µTPM's: the quote, the event log and the measurements.

The structures are those of the TPM 2.0 Library, part 2, and of the PC Client Platform Firmware
Profile. An event's type and text are not signed, so nothing here depends on them.
"""

import hashlib
from collections.abc import Iterable
from functools import reduce
from typing import Literal

from .. import _p256
from .._abi.measured_boot import BOOT_PCR, BOOT_PCRS, ROOT_TAKEN_EVENT, PublicKeys
from .._abi.monitor import DIGEST_SIZE
from .._errors import VerificationError
from . import proof
from .formats import TpmEvidence, TpmRoot

_SHA256 = 0x0B
_NO_ACTION = 3
# An ECC key with SHA-256 names; fixed to the TPM, born in it, and restricted to signing what the
# TPM itself says; with no policy, for ECDSA with SHA-256 on P-256.
_KEY_TEMPLATE = bytes.fromhex("0023 000b 00050472 0000 0010 0018 000b 0003 0010")
_GENERATED_QUOTE = bytes.fromhex("ff544347 8018")
_CLOCK_AND_VERSION_SIZE = 17 + 8
_SELECTION = bytes.fromhex("00000001 000b 03") + BOOT_PCRS.to_bytes(3, "little")
_ECDSA_SHA256 = bytes.fromhex("0018 000b")
_LOG_SIGNATURE = b"Spec ID Event03\0"
_STARTUP_LOCALITY = b"StartupLocality\0"


class _Reader:
    def __init__(self, data: bytes, link: str, order: Literal["big", "little"] = "big") -> None:
        self._data, self._at, self._link, self._order = data, 0, link, order

    @property
    def done(self) -> bool:
        return self._at == len(self._data)

    def check(self, condition: bool) -> None:
        if not condition:
            raise VerificationError(self._link, f"it is malformed before byte {self._at}")

    def take(self, size: int) -> bytes:
        self._at += size
        self.check(self._at <= len(self._data))
        return self._data[self._at - size : self._at]

    def expect(self, wanted: bytes) -> None:
        self.check(self.take(len(wanted)) == wanted)

    def number(self, size: int) -> int:
        return int.from_bytes(self.take(size), self._order)

    def sized(self, size_size: int = 2) -> bytes:
        return self.take(self.number(size_size))


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def extended(digests: Iterable[bytes], start: bytes = bytes(DIGEST_SIZE)) -> bytes:
    return reduce(lambda value, digest: sha256(value + digest), digests, start)


def from_proof(data: bytes) -> TpmEvidence:
    found, log = proof.unpack(data)
    key, quote, signature = (p.data[: p.size] for p in (found.key, found.quote, found.signature))
    return TpmEvidence(key=key, quote=quote, signature=signature, event_log=log, **vars(found.keys))


def _point(key: bytes) -> bytes:
    reader = _Reader(key, "TPM key")
    reader.check(reader.number(2) == len(key) - 2)
    reader.expect(_KEY_TEMPLATE)
    return b"\4" + b"".join(reader.sized().rjust(DIGEST_SIZE, b"\0") for _ in "xy")


def _quoted_digest(evidence: TpmEvidence) -> bytes:
    reader = _Reader(evidence.signature, "TPM quote")
    reader.expect(_ECDSA_SHA256)
    r, s = reader.sized(), reader.sized()
    reader.check(reader.done)
    if not _p256.verifies(_point(evidence.key), r, s, evidence.quote):
        raise VerificationError("TPM quote", "the TPM's key did not sign it")
    reader = _Reader(evidence.quote, "TPM quote")
    reader.expect(_GENERATED_QUOTE)
    _signer, _extra_data = reader.sized(), reader.sized()
    reader.take(_CLOCK_AND_VERSION_SIZE)
    reader.expect(_SELECTION)
    return reader.sized()


def _digest_sizes(log: _Reader) -> dict[int, int]:
    """Read the first event, which has the layout of TPM 1.2."""
    log.take(4 + 4 + 20)
    header = _Reader(log.sized(4), "event log", "little")
    header.expect(_LOG_SIGNATURE)
    header.take(8)
    return {header.number(2): header.number(2) for _ in range(header.number(4))}


def replay(data: bytes) -> tuple[dict[int, list[bytes]], int]:
    """Return what each boot PCR was extended with, and the locality that the TPM started from."""
    log = _Reader(data, "event log", "little")
    sizes = _digest_sizes(log)
    extensions: dict[int, list[bytes]] = {0: [], 2: [], BOOT_PCR: []}
    locality = 0
    while not log.done:
        pcr, kind, digests = log.number(4), log.number(4), {}
        for _ in range(log.number(4)):
            algorithm = log.number(2)
            log.check(algorithm in sizes)
            digests[algorithm] = log.take(sizes[algorithm])
        text = log.sized(4)
        if kind == _NO_ACTION and text[:-1] == _STARTUP_LOCALITY:
            locality = text[-1]
        elif kind != _NO_ACTION and pcr in extensions:
            log.check(len(digests.get(_SHA256, b"")) == DIGEST_SIZE)
            extensions[pcr].append(digests[_SHA256])
    return extensions, locality


def measured(evidence: TpmEvidence) -> TpmRoot:
    """Return the boot that vouches for the evidence's µTPM keys, on the word of its own TPM key."""
    quoted = _quoted_digest(evidence)
    extensions, locality = replay(evidence.event_log)
    pcr0, pcr2 = extended(extensions[0], locality.to_bytes(DIGEST_SIZE)), extended(extensions[2])
    started = extensions[BOOT_PCR]
    keys = PublicKeys(evidence.quote_key, evidence.sealing_key).pack()
    if quoted != sha256(pcr0 + pcr2 + extended([*started, sha256(keys)])):
        raise VerificationError("event log", "with the µTPM's keys, it is not what the TPM quoted")
    if len(started) < 2 or started[-1] != sha256(ROOT_TAKEN_EVENT.encode()):
        raise VerificationError("hypervisor", "what booted last did not take a root from the TPM")
    before = extended(started[:-2])
    return TpmRoot(key=evidence.key, pcr0=pcr0, pcr2=pcr2, pcr4=before, hypervisor=started[-2])


def check(evidence: TpmEvidence, trusted: TpmRoot) -> None:
    if evidence.key != trusted.key:
        raise VerificationError("TPM key", "the evidence is from another platform than the root")
    found = measured(evidence)
    for name in ("pcr0", "pcr2", "pcr4"):
        if getattr(found, name) != getattr(trusted, name):
            raise VerificationError(
                "firmware", f"what ran before the hypervisor is not what the root names ({name})"
            )
    if found.hypervisor != trusted.hypervisor:
        raise VerificationError(
            "hypervisor", f"it is {found.hypervisor.hex()}, not {trusted.hypervisor.hex()}"
        )


def authenticode(image: bytes) -> bytes:
    """Return what UEFI measures of an unsigned PE32+ image whose sections leave no gaps."""
    optional = int.from_bytes(image[0x3C:0x40], "little") + 24
    checksum, certificates = optional + 64, optional + 144
    directories = int.from_bytes(image[optional + 108 : optional + 112], "little")
    if directories > 4:
        image = image[:certificates] + image[certificates + 8 :]
    return sha256(image[:checksum] + image[checksum + 4 :])
