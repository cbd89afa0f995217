"""The two stored formats, a root and evidence. Each is JSON, with bytes in hex."""

import json
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
)

from .._abi.attest import QUOTE_SIZE, Outcome
from .._abi.monitor import DIGEST_SIZE
from .._abi.utpm import QUOTE_KEY_SIZE
from .._text import shown

FILE_LIMIT = 4 << 20
VERSION = 1

Backend = Literal["model", "kvm", "qemu", "svm", "vmx"]

_FILE = "a file that the host's user can read; nothing is proved against that user or the host"
_DEVICE = "a file on the host, out of the guest's reach; nothing is proved against the host"
_TPM = (
    "a TPM 2.0, after a measured boot; if that TPM is emulated, as it is under `minibox run`, "
    "nothing is proved against its host"
)
HOLDERS: dict[str, str] = {"model": _FILE, "kvm": _FILE, "qemu": _DEVICE, "svm": _TPM, "vmx": _TPM}
"""What holds the root secret on each backend, and so what the root is worth."""


def has_tpm(backend: str) -> bool:
    return HOLDERS[backend] is _TPM


def _from_hex(value: object) -> object:
    return bytes.fromhex(value) if isinstance(value, str) else value


Hex = Annotated[bytes, BeforeValidator(_from_hex), PlainSerializer(bytes.hex)]
Digest = Annotated[Hex, Field(min_length=DIGEST_SIZE, max_length=DIGEST_SIZE)]
Point = Annotated[Hex, Field(min_length=QUOTE_KEY_SIZE, max_length=QUOTE_KEY_SIZE)]


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, frozen=True)


class _Stored(_Part):
    FORMAT: ClassVar[str]

    backend: Backend
    held_by: str = ""
    """For people. Nothing reads it."""

    def dump(self) -> bytes:
        head: dict[str, Any] = {"format": self.FORMAT, "version": VERSION}
        return json.dumps(head | self.model_dump(exclude_none=True), indent=2).encode() + b"\n"

    @classmethod
    def start(cls) -> bytes:
        """What every version's `dump` begins with."""
        return json.dumps({"format": cls.FORMAT}, indent=2).encode().removesuffix(b"\n}")

    @classmethod
    def parse(cls, data: bytes) -> Self:
        """Raises ValueError, with a reason that follows the file's name."""
        try:
            table = json.loads(data)
        except (ValueError, RecursionError):
            table = None
        if not isinstance(table, dict) or table.pop("format", None) != cls.FORMAT:
            raise ValueError(f"is not in the format '{cls.FORMAT}'")
        if (version := table.pop("version", None)) != VERSION:
            raise ValueError(
                f"has version {shown(f'{version!r:.20}')}; this MiniBox reads {VERSION}"
            )
        try:
            return cls.model_validate(table)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            raise ValueError(f"is damaged at '{shown(place[:60])}': {first['msg']}") from None


class TpmRoot(_Part):
    key: Hex
    """The attestation key, as a `TPM2B_PUBLIC`."""
    pcr0: Digest
    pcr2: Digest
    pcr4: Digest
    """As it was just before the firmware measured the hypervisor."""
    hypervisor: Digest
    """Its Authenticode digest."""


class Root(_Stored):
    """What a verifier must trust."""

    FORMAT: ClassVar[str] = "MiniBox root"

    quote_key: Point
    sealing_key: Point
    tpm: TpmRoot | None = None


class TpmEvidence(_Part):
    key: Hex
    quote: Hex
    signature: Hex
    quote_key: Point
    sealing_key: Point
    event_log: Hex


class Evidence(_Stored):
    FORMAT: ClassVar[str] = "MiniBox evidence"

    debug: bool
    dma_protection: bool
    """These two repeat what the quote says, and must agree with it."""
    outcome: Annotated[Hex, Field(min_length=Outcome.SIZE, max_length=Outcome.SIZE)]
    quote: Annotated[Hex, Field(min_length=QUOTE_SIZE, max_length=QUOTE_SIZE)]
    tpm: TpmEvidence | None = None
