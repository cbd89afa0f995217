"""Turns the tree as the program left it into the steps that make the host's the same.

1. Prepare. All that is new is made under a spare name, on the file system that it is bound for.
2. Apply. Files are rewritten in place. Each name that is to go is parked under a spare one, from
   the bottom up; each that is to come is moved to its place, from the top down.
3. Finish, once the commit stands. What is still parked is removed, and folders get their modes.

So no step replaces or removes anything until the last has succeeded.
"""

import itertools
import os
import stat
from collections import Counter, defaultdict
from dataclasses import replace

from .._broker.path_calls import SET_ID
from . import steps
from .changes import Swap, describe, is_altered, swaps
from .journal import Base, Journal
from .nodes import Name, Node, Nodes
from .rights import Caller
from .site import SPARE_PREFIX, Spot, Stamp
from .steps import Attributes

_OTHERS = 0o077


def _depth(folder: Node) -> int:
    return folder.path().count(b"/")


def _found(node: Node) -> Attributes:
    first = node.first
    return Attributes(
        first.st_mode, first.st_uid, first.st_gid, first.st_atime_ns, first.st_mtime_ns
    )


class _Planner:
    def __init__(self, nodes: Nodes, caller: Caller, tag: bytes) -> None:
        self.journal = Journal()
        self._nodes, self._caller = nodes, caller
        self._spare_names = (b"%s%s-%d" % (SPARE_PREFIX, tag, n) for n in itertools.count())
        self._indices: dict[Node, int] = {}
        self._moved: dict[Node, Name] = {}
        """Where the steps so far have put each folder."""
        self._waiting: dict[Node, list[Name]] = defaultdict(list)
        """The spare names that each node has."""
        self._interim: dict[Node, Attributes] = {}
        """What a node has while the steps are taken."""

    def plan(self) -> None:
        swapped = swaps(self._nodes)
        altered = list(filter(is_altered, self._nodes.changed))
        lost = [(Name(folder, name), old) for folder, name, old, _ in swapped if old]
        gained = [(Name(folder, name), new) for folder, name, _, new in swapped if new]
        self.journal.changes = describe(self._nodes, swapped)

        self._expect(swapped, [*altered, *(node for _, node in gained if node.origin)])
        folders = [each.folder for each in swapped] + [node for _, node in lost if node.is_folder]
        for node in dict.fromkeys([*folders, *altered]):
            if node.origin:
                self._loosen(node)
        self._provide(lost, gained)
        for node in altered:
            if not node.is_folder:
                self._alter(node)
        for name, node in sorted(lost, key=lambda each: -len(each[0].folder.origin)):
            self._park(name, node)
        for name, node in sorted(gained, key=lambda each: _depth(each[0].folder)):
            self._place(name, node)
        parked = [name for names in self._waiting.values() for name in names]
        for name in sorted(parked, key=lambda each: -len(each.folder.origin)):
            self.journal.finish.append(steps.Discard(self._spot(*name)))
        settled = [node for node in self._interim if node.is_folder and not node.is_removed]
        for folder in sorted(settled, key=_depth, reverse=True):
            self._settle(folder)

    def _index(self, node: Node) -> int:
        if node not in self._indices:
            self._indices[node] = len(self.journal.stamps)
            self.journal.stamps.append(Stamp.of(node.first) if node.origin else None)
        return self._indices[node]

    def _spot(self, folder: Node, name: bytes = b"") -> Spot:
        top, below = folder, []
        while place := self._moved.get(top, top.home):
            top = place.folder
            below.append(place.name)
        return Spot(os.path.join(top.origin, *reversed(below)), self._index(folder), name)

    def _home(self, node: Node) -> Spot:
        return self._spot(*node.home) if node.home and not node.is_folder else self._spot(node)

    def _expect(self, swapped: list[Swap], nodes: list[Node]) -> None:
        names = {Name(each.folder, each.name): each.old for each in swapped if each.folder.origin}
        for node in nodes:
            if node.home:
                names[node.home] = node.home.folder.first_seen.get(node.home.name, node)
            else:
                self.journal.checks.append(steps.Expect(self._spot(node), self._index(node)))
        for name, found in names.items():
            subject = self._index(found) if found else None
            self.journal.checks.append(steps.Expect(self._spot(*name), subject))
        leaving = {each.old for each in swapped}
        for folder in dict.fromkeys(name.folder for name in names):
            if leaving.isdisjoint(folder.lineage()):
                self.journal.bases.append(Base(self._spot(folder), folder.first.st_dev))

    def _final(self, node: Node) -> Attributes:
        has_times = node.is_timed or node.is_staged or not node.origin
        times = node.times[:2] if node.times and has_times else ()
        return Attributes(*self._caller.rights(node), *times)

    def _loosen(self, node: Node) -> None:
        """Take from others what they are to lose, and give the owner what the steps need."""
        first, final = node.first, self._final(node)
        mode = first.st_mode
        if node.is_folder or node.is_staged:
            mode &= final.mode | ~(_OTHERS if node.is_folder else _OTHERS | SET_ID)
            if self._caller.uid == first.st_uid != 0:
                mode |= stat.S_IWUSR | (stat.S_IXUSR if node.is_folder else stat.S_IRUSR)
        old = Attributes(first.st_mode, first.st_uid, first.st_gid)
        new = self._interim[node] = Attributes(mode, first.st_uid, first.st_gid)
        if new != old:
            step = steps.SetAttributes(self._home(node), self._index(node), old, new)
            self.journal.prepare.append(step)

    def _provide(self, lost: list[tuple[Name, Node]], gained: list[tuple[Name, Node]]) -> None:
        """See that each node will have a spare name for every name that it gains."""
        reusable = Counter(node for _, node in lost)
        for (folder, _), node in gained:
            if reusable[node]:
                reusable[node] -= 1
                continue
            holder = next(each for each in folder.lineage() if each.origin)
            spare = Name(holder, next(self._spare_names))
            spot, index = self._spot(*spare), self._index(node)
            if node.origin or self._waiting[node]:
                source = self._home(node) if node.origin else self._spot(*self._waiting[node][0])
                self.journal.prepare.append(steps.Link(spot, index, source))
            else:
                attributes = self._final(node)
                if node.is_folder:
                    attributes = Attributes(stat.S_IFDIR | 0o700, attributes.uid, attributes.gid)
                    self._interim[node] = attributes
                self.journal.prepare.append(steps.Make(spot, index, node.stand_in, attributes))
            self._wait(node, spare)

    def _alter(self, node: Node) -> None:
        spot, index, found = self._home(node), self._index(node), _found(node)
        if node.is_staged:
            self.journal.prepare.append(steps.Save(spot, index, node.stand_in))
            self.journal.apply.append(steps.Rewrite(spot, index, node.stand_in, found))
        old = replace(found, mode=self._interim[node].mode)
        self.journal.apply.append(steps.SetAttributes(spot, index, old, self._final(node)))

    def _wait(self, node: Node, spare: Name) -> None:
        self._waiting[node].append(spare)
        if node.is_folder:
            self._moved[node] = spare

    def _park(self, name: Name, node: Node) -> None:
        spare = Name(name.folder, next(self._spare_names))
        step = steps.Park(self._spot(*name), self._index(node), self._spot(*spare), node.is_removed)
        self.journal.apply.append(step)
        self._wait(node, spare)

    def _place(self, name: Name, node: Node) -> None:
        spare = self._spot(*self._waiting[node].pop())
        step = steps.Place(self._spot(*name), self._index(node), spare, not node.origin)
        self.journal.apply.append(step)
        if node.is_folder:
            self._moved[node] = name

    def _settle(self, folder: Node) -> None:
        if (final := self._final(folder)) != self._interim[folder]:
            step = steps.Settle(self._spot(folder), self._interim[folder], final)
            self.journal.finish.append(step)


def plan(nodes: Nodes, caller: Caller, tag: bytes) -> Journal:
    planner = _Planner(nodes, caller, tag)
    planner.plan()
    return planner.journal
