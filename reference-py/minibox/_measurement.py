"""What goes into an identity, and the tree of pages that may become code."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from ._abi.monitor import (
    DIGEST_SIZE,
    LEAF_PREFIX,
    NODE_PREFIX,
    Config,
    MeasurementEntry,
    MeasurementTag,
)


class Proof(NamedTuple):
    """The path from a page to the code root."""

    leaf: int
    siblings: bytes


class Hash(Protocol):
    def update(self, data: bytes, /) -> None: ...

    def digest(self) -> bytes: ...

    def copy(self) -> "Hash": ...


def measure_page(measurement: Hash, address: int, permissions: int, contents: bytes) -> None:
    measurement.update(MeasurementEntry(MeasurementTag.PAGE, permissions, address).pack())
    measurement.update(contents)


def measure_config(measurement: Hash, config: Config) -> bytes:
    """End a measurement, and return the identity."""
    measurement.update(MeasurementEntry(MeasurementTag.CONFIG).pack() + config.pack())
    return measurement.digest()


def leaf_of(contents: bytes) -> bytes:
    return hashlib.sha256(bytes([LEAF_PREFIX]) + contents).digest()


def _node(left: bytes, right: bytes) -> bytes:
    return hashlib.sha256(bytes([NODE_PREFIX]) + left + right).digest()


def root_from(contents: bytes, proof: Proof) -> bytes:
    """Return the root that a page and its proof lead to."""
    digest = leaf_of(contents)
    for level in range(len(proof.siblings) // DIGEST_SIZE):
        sibling = proof.siblings[level * DIGEST_SIZE : (level + 1) * DIGEST_SIZE]
        digest = _node(sibling, digest) if proof.leaf >> level & 1 else _node(digest, sibling)
    return digest


class CodeTree:
    """A hash tree over some pages, after any that are `hashed` already. Other leaves are zeros."""

    def __init__(self, pages: Sequence[bytes], *, hashed: Sequence[bytes] = ()) -> None:
        leaves = [*hashed, *map(leaf_of, pages)]
        self.depth = max(len(leaves) - 1, 0).bit_length()
        width = 1 << self.depth
        self.nodes = [bytes(DIGEST_SIZE)] * (2 * width)
        """The root is at 1, and the children of n at 2n and 2n + 1."""
        self.nodes[width : width + len(leaves)] = leaves
        for index in reversed(range(1, width)):
            self.nodes[index] = _node(self.nodes[2 * index], self.nodes[2 * index + 1])

    @property
    def root(self) -> bytes:
        return self.nodes[1]

    def proof(self, leaf: int) -> bytes:
        """Return what `make_code` needs for the page with this index."""
        index = (1 << self.depth) + leaf
        return b"".join(self.nodes[(index >> level) ^ 1] for level in range(self.depth))
