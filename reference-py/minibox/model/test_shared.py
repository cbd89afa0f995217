"""The invariants must catch a monitor that mishandles shared pages."""

import pytest

from minibox.model import PAGE_SIZE, Model, Violation, _checks, _shared, _switching
from minibox.model._state import Page

AT = 0x58_0000


def tour(rig):
    model, handle, source = rig.model, rig.build(), rig.pages(2)
    rig.ok("share", handle, source, 1)
    rig.enter("start", handle)
    model.miee_call(0, "map_shared", rig.DATA, 1)
    model.miee_call(0, "map_shared", AT, 1)
    model.store(0, AT, b"first")
    model.interrupt(0)
    rig.caller.process.map(source, rig.frame(source + PAGE_SIZE))
    rig.enter("resume", handle)
    model.store(0, AT, b"second")
    rig.call_out()
    rig.caller.process.map(source, model.miees[0].pages[rig.CODE].frame)
    rig.enter("reply", handle)
    rig.caller.process.map(source, rig.frame(source))
    rig.enter("reply", handle)
    model.fetch(0, AT)
    return [model.os_read(rig.frame(source) + n, 0, 6) for n in range(2)]


class KeepsTheOldFrames(Model):
    def resume(self, caller, handle, buffer, pages):
        process = caller.process
        moved, process.mappings = process.mappings, process.mappings[1:]
        super().resume(caller, handle, buffer, pages)
        process.mappings = moved


class SharesAnyFrame(Model):
    def reply(self, caller, handle, buffer, pages):
        miee = self.miees[0]
        shared = _checks.ram_frames(self, caller, miee.sharing.source, 1)
        _switching.enter(self, 0, miee, _checks.os_frames(self, caller, buffer, pages) + shared)


class MapsOverPrivatePages(Model):
    def map_shared(self, miee, address, pages):
        miee.sharing = miee.sharing._replace(addresses=range(address, address + 1))


class MapsForTheMiee(Model):
    def share(self, caller, handle, source, pages):
        super().share(caller, handle, source, pages)
        self.miees[0].sharing = self.miees[0].sharing._replace(addresses=range(AT, AT + 1))


class SharesUnasked(Model):
    def map_shared(self, miee, address, pages):
        miee.sharing = miee.sharing._replace(pages=2)


def test_stores_follow_the_page_tables_of_each_entry(rig_for):
    assert tour(rig_for(Model())) == [b"first\0", b"second"]


@pytest.mark.parametrize(
    ("broken", "message"),
    [
        (KeepsTheOldFrames, "own-pages: .* does not map there now"),
        (SharesAnyFrame, "exclusive: .* not the OS's"),
        (MapsOverPrivatePages, "exclusive: .* both private and shared"),
        (MapsForTheMiee, "own-pages: .* without the MIEE's asking"),
        (SharesUnasked, "own-pages: .* did not offer"),
    ],
)
def test_a_broken_rule_is_caught(rig_for, broken, message):
    with pytest.raises(Violation, match=message):
        tour(rig_for(broken()))


def test_executing_a_shared_page_is_caught(rig_for, monkeypatch):
    monkeypatch.setattr(_shared, "Page", lambda frame, _: Page(frame, 7))
    with pytest.raises(Violation, match="measured: a shared page was executed"):
        tour(rig_for(Model()))
