"""The model, taking from a target what no model can predict, after checking what it can."""

from dataclasses import dataclass, field

from minibox._abi.utpm import SEAL_NONCE_SIZE, QuoteBody, SealHeader
from minibox._p256 import is_signed
from minibox.model import Caller, Miee, Model, Refused, Status
from minibox.model import _access as access
from minibox.model._checks import os_frame

_BLOCK = 16
REHEARSED_SECRET = b"only a rehearsal"


class Implausible(Exception):
    """What the target chose cannot be right."""


@dataclass
class Chosen:
    """What a target chose in one step. A rehearsal has none of it."""

    secret: bytes
    """The RE's first two results."""
    output: bytes = b""
    """What the MIEE's hypercall wrote."""
    result: int = 0
    """Its first result."""
    shown: bytes = b""
    """What appeared on the console."""


@dataclass
class Secrets:
    """What a target has chosen since a scenario began."""

    seen: set[bytes] = field(default_factory=set)
    blobs: dict[bytes, bytes] = field(default_factory=dict)
    """What is in each blob that was sealed under an unknown root."""

    def check_random(self, data: bytes) -> bytes:
        """Refuse bytes that an honest generator gives less than once in 10^11 times."""
        for start in range(0, len(data) - SEAL_NONCE_SIZE + 1, _BLOCK):
            block = data[start : start + _BLOCK]
            if block in self.seen or len(set(block)) < len(block) - 8:
                raise Implausible(f"{block.hex()} should be random, and is repeated or regular")
            self.seen.add(block)
        return data


class Shadow(Model):
    """With `quote_point` set, the target's root is unknown and the model has only a stand-in."""

    chosen: Chosen | None = None
    drew = False
    """Whether a rehearsal has used entropy."""
    secrets: Secrets
    quote_point: bytes | None = None
    seal_point: bytes | None = None

    def draw(self, size: int) -> bytes:
        """The model's entropy. In a rehearsal it only has to differ from the secrets so far."""
        if self.chosen is None:
            self.drew = True
            return (REHEARSED_SECRET * size)[:size]
        if letter := self.chosen.shown[len(self.console.screen) :][:1]:
            return bytes([(letter[0] - ord("a")) % 256])
        return self.secrets.check_random(self.chosen.secret[:size].ljust(size, b"\0"))

    def random(self, miee: Miee, output: int, size: int) -> None:
        if self.chosen:
            self.chosen.secret = self.chosen.output
        super().random(miee, output, size)

    def seal(self, miee: Miee, input: int, size: int, recipient: int, output: int) -> int:
        if not self.chosen:
            return super().seal(miee, input, size, recipient, output)
        theirs = self.chosen.output
        self.chosen.secret = theirs[SealHeader.OFFSETS["nonce"] :]
        data = access.read(self, miee, input, size) if theirs else b""
        sealed_size = super().seal(miee, input, size, recipient, output)
        if self.quote_point and theirs:
            if size >= _BLOCK and data in theirs:
                raise Implausible("a blob holds its data in the clear")
            access.write(self, miee, output + SealHeader.SIZE, theirs[SealHeader.SIZE :])
            self.secrets.blobs[theirs] = data
        return sealed_size

    def unseal(self, miee: Miee, blob: int, size: int, output: int, sealer: int) -> int:
        try:
            return super().unseal(miee, blob, size, output, sealer)
        except Refused as refusal:
            if refusal.status is not Status.TAMPERED:
                raise
            theirs = access.read(self, miee, blob, size)
            if theirs not in self.secrets.blobs:
                raise
        access.write(self, miee, output, self.secrets.blobs[theirs])
        access.write(self, miee, sealer, SealHeader.unpack(theirs).sealer)
        return len(self.secrets.blobs[theirs])

    def quote(self, miee: Miee, data: int, output: int) -> None:
        super().quote(miee, data, output)
        if self.quote_point and self.chosen and self.chosen.output:
            signature = self.chosen.output[QuoteBody.SIZE :]
            body = access.read(self, miee, output, QuoteBody.SIZE)
            if not is_signed(self.quote_point, body + signature):
                raise Implausible("a quote does not verify under the key from quote_key")
            access.write(self, miee, output + QuoteBody.SIZE, signature)

    def quote_key(self, caller: Caller, page: int) -> None:
        super().quote_key(caller, page)
        if self.quote_point:
            self.ram.write(os_frame(self, caller, page), 0, self.quote_point)

    def seal_key(self, caller: Caller, page: int) -> None:
        super().seal_key(caller, page)
        if self.seal_point:
            self.ram.write(os_frame(self, caller, page), 0, self.seal_point)
