"""From settings to all that an image is built from."""

import os
from pathlib import Path
from typing import NamedTuple

from .. import _backends
from .._errors import MiniBoxError
from .._folders import cache_folder, state_folder
from .._frozen import replace
from .._image._builder import Parts, build, collect
from .._image._format import Image
from .._text import shown
from .settings import Settings


class Plan(NamedTuple):
    """All that is settled before an image is built."""

    settings: Settings
    parts: Parts
    state: Path
    hidden: tuple[bytes, ...]
    """MiniBox's own folders."""
    owner: bytes
    """The public key as a point, or empty."""

    def image(self) -> Image:
        settings = self.settings
        debug, unpinned = bool(settings.debug), bool(settings.unpinned_args)
        return build(self.parts, settings.arguments, settings.env, debug, unpinned, self.owner)


def with_manifest(settings: Settings) -> Settings:
    if not settings.manifest:
        return settings
    from . import manifest

    return settings.over(manifest.load(settings.manifest))


def plan(settings: Settings) -> Plan:
    return plan_merged(with_manifest(settings))


def plan_merged(settings: Settings) -> Plan:
    """The settings have been through `with_manifest`."""
    _backends.check_name(settings.backend or "auto")
    if settings.memory is None:
        settings = replace(settings, memory=_backends.SMALLER_DEFAULT.get(settings.backend or ""))
    if settings.program is None:
        raise MiniBoxError("no program: name one, or give a manifest that has 'program'")
    try:
        os.getcwd()
    except OSError as error:
        raise MiniBoxError(f"the working directory is unusable: {error.strerror}") from None
    state = state_folder(settings.state)
    hidden = tuple(map(bytes, {state: 0, state_folder(): 0, cache_folder(): 0}))
    parts = collect(
        settings.program, settings.env, settings.trust, settings.protect, hidden, settings.routes
    )
    for flag, paths in (("--write", settings.write), ("--protect", settings.protect)):
        for path in paths:
            if top := parts.table.top_of(path):
                raise MiniBoxError(
                    f"{flag} {shown(path)}: {shown(top)} is trusted, so is read-only"
                )
    return Plan(settings, parts, state, hidden, _owner(settings))


def _owner(settings: Settings) -> bytes:
    if not settings.owner:
        return b""
    from .._vault.owner import load_public

    return load_public(settings.owner)
