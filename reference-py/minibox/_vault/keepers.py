"""The two ways to hold a folder's key outside the box: the platform's state, or the owner's key."""

import abc
import contextlib
import os
from dataclasses import dataclass, replace
from pathlib import Path

from .. import _p256
from .._abi.anchors import Anchor, AnchorName
from .._abi.monitor import DIGEST_SIZE
from .._abi.utpm import (
    QUOTE_MAGIC,
    QUOTE_VERSION,
    SEAL_MAGIC,
    SEAL_NONCE_SIZE,
    SEAL_VERSION,
    QuoteBody,
    SealHeader,
)
from .._abi.vault import FolderProblem, Handover, VaultHeader
from .._anchors import Lease
from .._errors import BROKEN_CONTRACT, MiniBoxError
from .._launch.root import root_secret
from .._text import shown
from ..model import _keys
from . import files, headers, owner
from .headers import Recipient
from .layout import Cipher, digest

NO_HASH = bytes(DIGEST_SIZE)


@dataclass(frozen=True)
class Contents:
    """A folder that is to be given to an identity."""

    folder: bytes
    cipher: Cipher
    root_hash: bytes
    interrupted: bool = False
    """That state is still in the journal."""


class Keeper(contextlib.ExitStack, abc.ABC):
    @abc.abstractmethod
    def key(self, folder: bytes, header: VaultHeader) -> bytes: ...

    @abc.abstractmethod
    def anchored(self, name: AnchorName) -> set[bytes] | None:
        """Return the root hashes that an anchor accepts, or None if that cannot be known here."""

    @abc.abstractmethod
    def check_origin(self, header: VaultHeader, recipient: Recipient) -> None:
        """Refuse a key that the OS may have planted, before it is given to anyone."""

    @abc.abstractmethod
    def give(self, contents: Contents, recipient: Recipient, retired: VaultHeader | None) -> None:
        """Write the header by which the recipient opens the folder."""


class StateKeeper(Keeper):
    """Whoever can read the state folder can act for any identity on that platform."""

    def __init__(self, state: Path) -> None:
        super().__init__()
        self._state = state
        self._leases: dict[AnchorName, Lease] = {}

    def _lease(self, name: AnchorName) -> Lease:
        if name not in self._leases:
            self._leases[name] = self.enter_context(contextlib.closing(Lease(self._state, name)))
        return self._leases[name]

    def key(self, folder: bytes, header: VaultHeader) -> bytes:
        blob = header.sealed[: header.sealed_size].ljust(SealHeader.SIZE, b"\0")
        opened = _keys.decrypt(root_secret(self._state), header.identity, blob)
        if opened is None:
            raise files.refusal(folder, FolderProblem.OTHER_PLATFORM)
        if not (key := headers.key_in(header, opened)):
            raise files.refusal(folder, FolderProblem.TAMPERED)
        return key

    def anchored(self, name: AnchorName) -> set[bytes]:
        anchor = self._lease(name).read()
        return {anchor.current, anchor.pending} - {NO_HASH}

    def forget(self, name: AnchorName) -> None:
        self._lease(name).replace(Anchor())

    def check_origin(self, header: VaultHeader, recipient: Recipient) -> None:
        """The host is trusted."""

    def give(self, contents: Contents, recipient: Recipient, retired: VaultHeader | None) -> None:
        root, identity, cipher = root_secret(self._state), recipient.identity, contents.cipher
        header = headers.begin(recipient, cipher.key, Handover())
        if recipient.owner:
            data = headers.voucher_data(header)
            body = QuoteBody(QUOTE_MAGIC, QUOTE_VERSION, pcrs=identity, data=data).pack()
            header = replace(header, voucher=body + _keys.sign(root, body))
        seal = SealHeader(SEAL_MAGIC, SEAL_VERSION, identity, identity, os.urandom(SEAL_NONCE_SIZE))
        header = headers.with_key(
            header, cipher.key, lambda plain: _keys.encrypt(root, seal, plain)
        )
        # In this order, one of the two identities can open the folder after a crash at any point.
        self._lease(recipient.anchor_name).replace(Anchor(contents.root_hash, guard=cipher.guard))
        files.write_header(contents.folder, header)
        if retired:
            tombstone = Anchor(digest(header.pack()), guard=cipher.guard)
            self._lease(headers.anchor_name(retired)).replace(tombstone)


def _old_anchors(contents: Contents, header: VaultHeader) -> tuple[AnchorName, ...]:
    """Name every anchor that may be the live one. The OS chose which copy the owner sees."""
    taken = header.handover.root != contents.root_hash
    earlier = () if taken else header.handover.old
    # After a kill, the journal's last commit may be one that was never anchored.
    if contents.interrupted or (earlier and earlier[-1] != AnchorName()):
        why = "its last run was cut off" if contents.interrupted else "it was moved twice already"
        raise MiniBoxError(
            f"{shown(contents.folder)} cannot be moved yet: {why}. Run its program once more, or "
            "use `minibox vault reset`, which does not check that this copy is the latest"
        )
    return headers.anchor_name(header), *earlier[:1]


class OwnerKeeper(Keeper):
    """The owner has no say over anchors, and so signs a handover that the program acts on."""

    def __init__(
        self,
        key_file: bytes,
        platform: Path | None,
        old_platform: Path | None,
        old_identity: bytes | None,
        old_path: bytes | None,
        replaces: bytes | None,
    ) -> None:
        super().__init__()
        self._key = owner.load_private(key_file)
        self._platform, self._old_platform = platform, old_platform or platform
        self._old_identity, self._old_path, self._replaces = old_identity, old_path, replaces

    @property
    def point(self) -> bytes:
        return _p256.point_of(self._key)

    def key(self, folder: bytes, header: VaultHeader) -> bytes:
        if header.owner_copy.owner != self.point:
            whose = "another owner" if any(header.owner_copy.owner) else "no owner"
            raise MiniBoxError(f"the protected folder {shown(folder)} has {whose}")
        if not (key := owner.open_copy(self._key, header.owner_copy)):
            raise files.refusal(folder, FolderProblem.TAMPERED)
        return key

    def anchored(self, name: AnchorName) -> None:
        return None

    def check_origin(self, header: VaultHeader, recipient: Recipient) -> None:
        from .._attest import roots

        if not self._old_identity or not self._old_platform:
            raise MiniBoxError(
                "with --key, --from IDENTITY and --root FILE must say where the folder comes from"
            )
        if header.identity != self._old_identity:
            message = (
                f"the folder belongs to {header.identity.hex()}, not to the identity of --from"
            )
            raise MiniBoxError(message, BROKEN_CONTRACT)
        if header.folder != digest(path := self._old_path or recipient.path):
            message = f"the folder was not kept at {shown(path)}; --from-path names its old path"
            raise MiniBoxError(message, BROKEN_CONTRACT)
        if _p256.is_signed(self.point, header.pack()):
            return
        body = QuoteBody.unpack(header.voucher)
        if not (
            _p256.is_signed(roots.load(self._old_platform).quote_key, header.voucher)
            and body.data == headers.voucher_data(header)
            and body.pcrs == header.identity.ljust(len(body.pcrs), b"\0")
        ):
            message = "nothing shows that this identity made the folder's key on that platform"
            raise MiniBoxError(message, BROKEN_CONTRACT)

    def give(self, contents: Contents, recipient: Recipient, retired: VaultHeader | None) -> None:
        from .._attest import roots

        if not self._platform:
            raise MiniBoxError("with --key, --root FILE must name the platform: see `minibox root`")
        if recipient.owner != self.point:
            raise MiniBoxError("the program must be run with this key's public half as --owner")
        sealing_key, key = roots.load(self._platform).sealing_key, contents.cipher.key
        old = _old_anchors(contents, retired) if retired else ()
        handover = Handover(contents.root_hash, self._replaces or NO_HASH, old)
        header = headers.with_key(
            headers.begin(recipient, key, handover),
            key,
            lambda plain: _keys.seal_from_outside(
                sealing_key, recipient.identity, plain, os.urandom
            ),
        )
        files.write_header(contents.folder, owner.signed(self._key, header))
