"""The format of a protected folder. It is stored, so it has a version.

The folder holds `HEADER_NAME`, `ROOT_NAME`, one file for each object that is not empty, named by
its number in decimal, and `JOURNAL_NAME` while a run has changes that are not in their places yet.

An object is the contents of a file, folder or link, or the inode table, which is object 0. It is a
tree of blocks. Level 0 holds the bytes, and a block above holds a `BlockPointer` for each of
`FAN_OUT` blocks below. The tree is as low as the object's size allows. In the object's file the
blocks of level 0 are in order, and each other block comes just before the first of them that makes
it necessary, higher levels first. Bytes and pointers past the object's size are zeros.

Every key is HMAC-SHA-256, under the folder's key, of a label and a number as four bytes.
"""

from .anchors import AnchorName
from .attest import QUOTE_SIZE
from .monitor import DIGEST_SIZE
from .osrecords import Time
from .schema import Constant, Described, Record, nested, octets, u32, u64

VAULT_MAGIC = Constant(int.from_bytes(b"MiniBoxV", "little"), "Starts a header.")
VAULT_VERSION = Constant(1, "The format of a protected folder.")
HEADER_NAME = "minibox-vault"
HEADER_DRAFT_NAME = "minibox-vault.new"
ROOT_NAME = "root"
JOURNAL_NAME = "journal"

VAULT_BLOCK_SIZE = Constant(4096, "Bytes in a block, plain or encrypted.")
FAN_OUT = Constant(128, "Pointers in a block.")
VAULT_LEVELS = Constant(5, "The most levels in a tree.")
VAULT_FILE_LIMIT = Constant(1 << 40, "The most bytes in an object.")
VAULT_INODES = Constant(1 << 22, "Objects' numbers are below this.")
TOP_FOLDER = Constant(1, "The number of the protected folder itself.")
NAME_LIMIT = Constant(255, "The most bytes in a name.")
KEY_LIFE_SHIFT = Constant(28, "The blocks written so far, shifted by this, number the key to use.")

KEY_SIZE = Constant(32, "Bytes in a key.")
POINT_SIZE = Constant(65, "Bytes in an uncompressed P-256 point.")
SEALED_KEY_ROOM = Constant(256, "Room for the sealed `FolderSecret`.")
BLOCK_KEY_LABEL = "blocks"
ROOT_KEY_LABEL = "root"
GUARD_KEY_LABEL = "anchor"
OWNER_KEY_LABEL = "owner"
VOUCHER_LABEL = "MiniBox vouches for a folder, v1"


class Makeup(Record):
    """Digests of what an identity is made of. They only serve to tell the user what has changed."""

    runtime: bytes = octets(DIGEST_SIZE)
    program: bytes = octets(DIGEST_SIZE, "Its file and path.")
    trusted: bytes = octets(DIGEST_SIZE, "The loader, the libraries and the trusted files.")
    places: bytes = octets(DIGEST_SIZE, "The working directory, protected folders and routes.")
    arguments: bytes = octets(DIGEST_SIZE)
    environment: bytes = octets(DIGEST_SIZE)
    owner: bytes = octets(DIGEST_SIZE)
    options: bytes = octets(DIGEST_SIZE, "Debug mode, and whether the arguments are pinned.")


class OwnerCopy(Record):
    """The folder's key for its owner, or zeros if there is none.

    It is encrypted as a block is, under the key that `OWNER_KEY_LABEL` gives when the X coordinate
    of the two points' shared secret stands for the folder's key. The nonce is zeros.
    """

    owner: bytes = octets(POINT_SIZE, "The owner's public key.")
    ephemeral: bytes = octets(POINT_SIZE)
    encrypted: bytes = octets(KEY_SIZE)
    tag: bytes = octets(16)
    unused: bytes = octets(6)


class Handover(Record):
    """What the owner says when giving the folder to an identity. Zeros if it needs no such word."""

    root: bytes = octets(DIGEST_SIZE, "The root hash to anchor.")
    replaces: bytes = octets(DIGEST_SIZE, "What the anchor must hold until then.")
    old: tuple[AnchorName, ...] = nested(
        AnchorName,
        "The first of these anchors that exists must hold `root`, and is retired.",
        length=2,
    )


class VaultHeader(Record):
    """Who can open the folder. Only `minibox vault` replaces it."""

    magic: int = u64("`VAULT_MAGIC`.")
    version: int = u32("`VAULT_VERSION`.")
    sealed_size: int = u32("Of what is in `sealed`.")
    identity: bytes = octets(DIGEST_SIZE)
    folder: bytes = octets(DIGEST_SIZE, "SHA-256 of its path. With the identity, names the anchor.")
    makeup: Makeup = nested(Makeup)
    owner_copy: OwnerCopy = nested(OwnerCopy)
    handover: Handover = nested(Handover)
    voucher: bytes = octets(
        QUOTE_SIZE,
        "If the identity made the owner's copy: its quote of `VOUCHER_LABEL` and SHA-256 of the "
        "header from `identity` up to here. A program cannot quote that label. Else zeros.",
    )
    sealed: bytes = octets(SEALED_KEY_ROOM, "A `FolderSecret`, sealed to the identity; then zeros.")
    signature: bytes = octets(
        64,
        "If the identity did not seal it itself, the owner's over all of the above: ECDSA with "
        "SHA-256, as r and s. Else zeros.",
    )


class FolderSecret(Record):
    """What a header holds sealed."""

    key: bytes = octets(KEY_SIZE)
    header: bytes = octets(DIGEST_SIZE, "SHA-256 of the header from `identity` up to `sealed`.")


class BlockPointer(Record):
    """Opens one version of a block, by AES-256-GCM. All zeros stand for a block of zeros."""

    nonce: bytes = octets(12, "Random.")
    key: int = u32("The number that goes with `BLOCK_KEY_LABEL`.")
    tag: bytes = octets(16)


class VaultRoot(Record):
    """One state of the folder. Its SHA-256 is the root hash, which the anchor holds."""

    generation: int = u64("Counts commits.")
    blocks_written: int = u64()
    table_size: int = u64("In bytes.")
    table: BlockPointer = nested(BlockPointer, "The top of the inode table.")
    mac: bytes = octets(DIGEST_SIZE, "HMAC-SHA-256 of the above, by `ROOT_KEY_LABEL`.")


class Inode(Record):
    """An element of the inode table. One with no links is free, once its object is removed."""

    mode: int = u32()
    links: int = u32()
    uid: int = u32()
    gid: int = u32()
    size: int = u64()
    parent: int = u64("The folder in which it was last given a name.")
    accessed: Time = nested(Time)
    modified: Time = nested(Time)
    changed: Time = nested(Time)
    top: BlockPointer = nested(BlockPointer)
    unused: bytes = octets(16)


class FolderEntry(Record):
    """An element of a folder's object."""

    number: int = u64("Zero if the entry is free.")
    name: bytes = octets(NAME_LIMIT + 1, "Filled with zeros.")


class JournalKind(Described):
    """What a `JournalEntry` says."""

    BLOCK = 1, "An encrypted block follows, for place `value` in the object's file."
    SIZE = 2, "The object's file has `value` blocks; with none, it is removed."
    COMMIT = 3, "A `VaultRoot` follows, which holds once all entries before it are applied."


class JournalEntry(Record):
    """Nothing vouches for an entry: a false one only leads to a block that fails its pointer."""

    kind: int = u32("A `JournalKind`.")
    number: int = u32("Of the object.")
    value: int = u64()


FOLDER_PROBLEM_BITS = Constant(8, "`Ending.FOLDER`'s detail is a node above these, and a problem.")


class FolderProblem(Described):
    """Why a protected folder ended the run. Each text follows the folder's name in the message."""

    TAMPERED = 0, "was tampered with"
    STALE = 1, "is not as the program last left it: it was rolled back or tampered with"
    EMPTIED = 2, "has lost its header or been emptied, although the program stored data there"
    UNANCHORED = 3, "has no anchor on this platform: --state is another, or was rolled back"
    OTHER_IDENTITY = 4, "belongs to another identity"
    OTHER_PLATFORM = 5, "cannot be unsealed: its header was changed, or the platform is another"
    UNSIGNED = 6, "has a key that neither the program nor its owner put there"
    STALE_HANDOVER = 7, "was moved from a state that is not the latest"
    FOREIGN_FILE = 8, "holds a file that the program did not store there"
    BAD_ANCHORS = 9, "cannot be checked: the platform's anchors were tampered with"
    MOVED_AWAY = 10, "was moved to another platform by its owner, and is now retired on this one"
    PLAIN_FILES = 11, "already holds plain files; `minibox vault import` encrypts them"
    IN_USE = 12, "is in use by another run"
    NO_ROOM = 13, "cannot be anchored: the platform's table of anchors is full"
    NEWER = 14, "has a newer format than this MiniBox knows, or a damaged header"
    DISK_FULL = 15, "is on a full disk; the changes since the last sync are lost"
    STORAGE = 16, "or its anchor could not be read or written; what was synced is safe"
