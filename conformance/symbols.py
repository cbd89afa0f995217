"""What the names in steps stand for in one run."""

from minibox._abi.monitor import BUFFER_PAGES
from minibox._abi.utpm import SEAL_MAGIC, SEAL_NONCE_SIZE, SEAL_VERSION, SealHeader
from minibox.model import Caller, Miee, Refused
from minibox.model._checks import os_frames
from minibox.model._keys import encrypt, public_seal_key, seal_from_outside
from minibox.model._stores import OsTable

from .oracle import Oracle
from .puppet import image
from .steps import Code, Data, Identity, PuppetPage, Sealed, Symbol, Unplayable, Value
from .target import ROOT


class Symbols:
    """A name keeps its value when its MIEE is gone, so that steps can use stale handles."""

    def __init__(self, oracle: Oracle, *, has_avx: bool) -> None:
        self._oracle, self._has_avx = oracle, has_avx
        self.values: dict[str, int] = {}
        self.identities: dict[int, bytes] = {}
        """By handle."""
        self.buffers: dict[int, tuple[int, int]] = {}
        """By handle: the address and pages of the buffer with which the MIEE last ran."""
        self.codes: dict[int, bytes] = {}
        """By handle: as much of its code as the console has shown."""
        self.pages: set[int] = set()
        """The pages that steps have named."""

    def value(self, value: Value) -> int:
        if not isinstance(value, Symbol):
            return value
        model = self._oracle.model
        serial = model.anchors.index.serial if isinstance(model.anchors, OsTable) else 0
        known = self.values | {"now": model.now, "serial": serial}
        if value.name not in known:
            raise Unplayable(f"nothing is named {value.name}")
        return (known[value.name] ^ value.xor) + value.plus

    def data(self, data: Data) -> bytes:
        match data:
            case PuppetPage(which):
                return image.code() if which == "code" else image.desk(self._has_avx)
            case Identity(miee):
                return self._identity(miee)
            case Code(miee, first, end):
                return self.codes.get(self.value(Symbol(miee)), b"")[first:end]
            case Sealed(plain, "", recipient, foreign):
                root = self._oracle.model.root_secret or ROOT
                key = public_seal_key(root[::-1] if foreign else root)
                return seal_from_outside(key, self._identity(recipient), plain, bytes)
            case Sealed(plain, sealer, recipient, foreign):
                root = self._oracle.model.root_secret or ROOT
                parties = self._identity(sealer), self._identity(recipient)
                header = SealHeader(SEAL_MAGIC, SEAL_VERSION, *parties, b"n" * SEAL_NONCE_SIZE)
                return encrypt(root[::-1] if foreign else root, header, plain)
        return data

    def _identity(self, name: str) -> bytes:
        handle = self.value(Symbol(name))
        if handle not in self.identities:
            raise Unplayable(f"{name} has no identity")
        return self.identities[handle]

    def miee_with(self, handle: int) -> Miee | None:
        return next((m for m in self._oracle.model.miees.values() if m.handle == handle), None)

    def miee(self, name: str) -> Miee:
        miee = self.miee_with(self.value(Symbol(name)))
        if miee is None:
            raise Unplayable(f"{name} is gone")
        return miee

    def process_of(self, miee: Miee) -> int:
        return [process.root for process in self._oracle.processes].index(miee.root)

    def own_pages(self, process: int, address: int, pages: int) -> list[int]:
        """Return the pages of a buffer, or none unless the OS owns them all."""
        if not 0 < pages <= BUFFER_PAGES:
            return []
        try:
            caller = Caller(self._oracle.processes[process])
            return os_frames(self._oracle.model, caller, address, pages)
        except Refused:
            return []
