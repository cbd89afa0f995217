"""Follows evidence from a root to what the verifier expects, and names the link that fails."""

import contextlib
import hashlib
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from .. import _p256
from .._abi.attest import NONCE_SIZE, PCR_ARGUMENTS, PCR_OUTCOME, QUOTE_SIZE, Outcome
from .._abi.monitor import DIGEST_SIZE, ConfigFlag, Feature
from .._abi.osrecords import Ending
from .._abi.utpm import PCRS, QUOTE_MAGIC, QUOTE_VERSION, QuoteBody
from .._errors import MiniBoxError, VerificationError
from .._image._builder import unpinned_data
from .._launch.files import read_limited
from .._launch.settings import Name, parse_environment, parse_hex, parse_nonce
from .._text import shown
from . import roots, tpm
from .formats import FILE_LIMIT, HOLDERS, Evidence, Root

Source = bytes | str | os.PathLike[str]
"""A file's contents, or its path."""

_ZERO = bytes(DIGEST_SIZE)


@dataclass(frozen=True, kw_only=True)
class Claims:
    """What has been proved, as far as the root can be trusted."""

    backend: str
    """As the evidence states it. Only the kind of root, in `held_by`, is proved."""
    held_by: str
    """What holds the root secret, and so what the root is worth."""
    debug: bool
    dma_protection: bool
    unpinned_args: bool
    """Whether the OS chose the arguments and environment."""
    pcrs: tuple[str, ...]
    """Every µPCR, in hex."""
    status: int | None = None
    """As `minibox run` exited. For a program's own quote, it and the rest are None."""
    stdout_size: int | None = None
    stdout_sha256: str | None = None
    stdout_complete: bool | None = None
    """Whether the OS took all that the program wrote."""


def _require(condition: bool, link: str, reason: str) -> None:
    if not condition:
        raise VerificationError(link, reason)


def _contents(source: Source) -> bytes:
    if isinstance(source, bytes):
        return source
    return read_limited(os.fsencode(source), "evidence", FILE_LIMIT)


def _evidence(data: bytes) -> Evidence:
    try:
        return Evidence.parse(data)
    except ValueError as error:
        raise VerificationError("format", f"the evidence {error}") from None


def _program_quote(data: bytes) -> bytes:
    with contextlib.suppress(ValueError):
        data = bytes.fromhex(data.decode())
    _require(len(data) == QUOTE_SIZE, "format", f"a quote is {QUOTE_SIZE} bytes, or those in hex")
    return data


def _quote_key(evidence: Evidence, root: Root) -> bytes:
    _require(
        HOLDERS[evidence.backend] == HOLDERS[root.backend] and bool(evidence.tpm) == bool(root.tpm),
        "root",
        f"it is for {root.backend}, and the evidence is not of that kind ({evidence.backend})",
    )
    if not evidence.tpm or not root.tpm:
        return root.quote_key
    tpm.check(evidence.tpm, root.tpm)
    return evidence.tpm.quote_key


def _signed_body(quote: bytes, key: bytes, root: Root) -> QuoteBody:
    _require(
        _p256.is_signed(key, quote),
        "µTPM quote",
        "this root's platform did not sign it: it is from another, or was changed",
    )
    body = QuoteBody.unpack(quote)
    _require((body.magic, body.version) == (QUOTE_MAGIC, QUOTE_VERSION), "format", "unknown quote")
    # With one state folder, model, kvm and qemu have the same key.
    _require(
        bool(body.features & Feature.HIDES_FROM_OS) or HOLDERS[root.backend] == HOLDERS["kvm"],
        "root",
        f"it is for {root.backend}, and the monitor that signed hides nothing from the OS",
    )
    return body


def _claims(body: QuoteBody, root: Root) -> Claims:
    pcrs = [body.pcrs[n * DIGEST_SIZE :][:DIGEST_SIZE] for n in range(PCRS)]
    return Claims(
        backend=root.backend,
        held_by=HOLDERS[root.backend],
        debug=bool(body.flags & ConfigFlag.DEBUG),
        dma_protection=bool(body.features & Feature.HIDES_FROM_DMA),
        unpinned_args=pcrs[PCR_ARGUMENTS] != _ZERO,
        pcrs=tuple(pcr.hex() for pcr in pcrs),
    )


def _holds(claims: Claims, index: int, data: bytes) -> bool:
    return claims.pcrs[index] == tpm.extended([tpm.sha256(data)]).hex()


def _with_outcome(claims: Claims, evidence: Evidence, nonce: bytes) -> Claims:
    _require(
        (evidence.debug, evidence.dma_protection) == (claims.debug, claims.dma_protection),
        "format",
        "'debug' or 'dma_protection' in the evidence is not what the quote says",
    )
    _require(
        _holds(claims, PCR_OUTCOME, evidence.outcome),
        "outcome",
        "it was changed, or the quote was not taken as the program ended",
    )
    outcome = Outcome.unpack(evidence.outcome)
    _require(outcome.nonce_size == len(nonce), "nonce", "the run was given another")
    return replace(
        claims,
        backend=evidence.backend,
        status=outcome.detail + (128 if outcome.ending == Ending.SIGNAL else 0),
        stdout_size=outcome.output_size,
        stdout_sha256=outcome.output_digest.hex(),
        stdout_complete=not outcome.output_refused,
    )


def _digest(source: Source) -> str:
    if isinstance(source, bytes):
        return hashlib.sha256(source).hexdigest()
    try:
        with open(source, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise MiniBoxError(f"--stdout {shown(os.fspath(source))}: {error.strerror}") from None


def _check_output(claims: Claims, stdout: Source) -> None:
    _require(claims.status is not None, "output", "a program's own quote does not cover it")
    _require(
        _digest(stdout) == claims.stdout_sha256,
        "output",
        f"the program wrote {claims.stdout_size} bytes with SHA-256 {claims.stdout_sha256}",
    )
    _require(bool(claims.stdout_complete), "output", "the OS refused some of what was written")


def _check_arguments(claims: Claims, command: Sequence[Name], env: Mapping[bytes, bytes]) -> None:
    _require(claims.unpinned_args, "arguments", "they are pinned, so only the identity tells them")
    _require(
        _holds(claims, PCR_ARGUMENTS, unpinned_data([*map(os.fsencode, command)], env)),
        "arguments",
        "the program got other arguments, or another environment",
    )


def verify(
    evidence: Source,
    *,
    nonce: bytes | str,
    identity: str,
    root: Source,
    allow_debug: bool = False,
    status: int | None = None,
    stdout: Source | None = None,
    command: Sequence[Name] = (),
    env: Mapping[str, str] | Iterable[str] = (),
    program_quote: bool = False,
) -> Claims:
    """Check evidence, and return what it proves. A link that fails raises `VerificationError`.

    `evidence`, `root` and `stdout` are each a file's bytes, or its path. `status`, `stdout`, and
    the `command` and `env` of a run with unpinned arguments are checked if they are given. With
    `program_quote`, `evidence` is a quote that the program asked for, and `nonce` its data.
    """
    asked = parse_nonce(nonce, "--nonce")
    expected = parse_hex(identity, "--identity", DIGEST_SIZE, DIGEST_SIZE).hex()
    variables = parse_environment(env, "--env")
    if variables and not command:
        raise MiniBoxError("--env needs the program and its arguments too")
    trusted = roots.parse(root) if isinstance(root, bytes) else roots.load(root)

    data = _contents(evidence)
    whole = None if program_quote else _evidence(data)
    if whole:
        body = _signed_body(whole.quote, _quote_key(whole, trusted), trusted)
    else:
        body = _signed_body(_program_quote(data), trusted.quote_key, trusted)
    claims = _claims(body, trusted)
    _require(
        allow_debug or not claims.debug,
        "debug",
        "the run was in debug mode, which reveals its state; --allow-debug accepts that",
    )
    _require(claims.pcrs[0] == expected, "identity", f"what ran is {claims.pcrs[0]}")
    _require(body.data == asked.ljust(NONCE_SIZE, b"\0"), "nonce", "the run was given another")
    if whole:
        claims = _with_outcome(claims, whole, asked)
    _require(status in (None, claims.status), "status", f"it is {claims.status}, not {status}")
    if stdout is not None:
        _check_output(claims, stdout)
    if command:
        _check_arguments(claims, command, variables)
    return claims
