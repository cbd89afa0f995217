"""Each invariant must catch a monitor that breaks its guarantee, and pass the real one."""

import pytest

from minibox._abi.anchors import Anchor, AnchorName
from minibox._abi.monitor import Cause, Feature
from minibox.model import (
    PAGE_SIZE,
    Kind,
    Model,
    Parameter,
    Phase,
    Refused,
    Register,
    Status,
    Violation,
    _switching,
)
from minibox.model._invariants import GUARANTEES
from minibox.model._state import Greeting, Page


def tour(rig):
    """Pass through every rule that is broken below."""
    model = rig.model
    rig.caller.process.map(0x9000_0000, 900, writable=False)
    rig.call("donate", rig.create(), 0x9000_0000, 1)
    handle, _ = rig.run()
    model.store(0, rig.DATA, b"secret")
    model.miee_call(0, "anchor_lease", rig.DATA, 0, rig.DATA + 400)
    model.miee_call(0, "anchor_swap", rig.DATA + 64, rig.DATA + 64, rig.DATA)
    model.miee_call(0, "map", 0x58_0000, 1, 3)
    model.miee_call(0, "protect", 0x58_0000, 1, 5)
    model.miee_call(0, "clock")
    model.features |= Feature.CONSOLE
    model.console.keys = b"!"
    model.miee_call(0, "console_get")
    model.console.keys += model.running_on(0).greeting.code
    for byte in b"abc\033":
        model.miee_call(0, "console_put", byte)
    model.miee_call(0, "unseal", rig.DATA, 100, rig.DATA + 200, rig.DATA + 300)
    model.advance(6_000_000)
    model.miee_call(0, "set_tls", 1, 2)
    model.advance(6_000_000)
    rig.enter("resume", handle)
    rig.call_out(Parameter(Kind.IN, 2, rig.DATA))
    rig.enter("resume", handle)
    rig.enter("reply", handle)
    model.miee_call(0, "receive", rig.DATA + 8, 8)
    model.miee_call(0, "finish", rig.DATA, 3)
    rig.enter("start", handle)
    model.miee_call(0, "unmap", rig.DATA, 1)
    model.miee_call(0, "exit", 1)
    rig.ok("destroy", handle)


class MapsTheOsFrame(Model):
    def map(self, miee, address, pages, permissions):
        miee.pages[address] = Page(2000, permissions)


class KeepsUnmappedContents(Model):
    def unmap(self, miee, address, pages):
        frame = miee.pages.pop(address).frame
        del miee.used[frame]
        miee.spare[frame] = None


class LeaksARegister(Model):
    def exit(self, miee, value):
        self.cpu_of(miee).os.fs = miee.context.fs
        super().exit(miee, value)


class TakesReadOnlyPages(Model):
    def donate(self, caller, handle, source, pages):
        honest = caller.process.mappings
        caller.process.mappings = [mapping._replace(user_writable=True) for mapping in honest]
        super().donate(caller, handle, source, pages)
        caller.process.mappings = honest


class ResumesElsewhere(Model):
    def resume(self, caller, handle, buffer, pages):
        super().resume(caller, handle, buffer, pages)
        self.running_on(caller.cpu).context.registers[Register.RIP] += 1


class ForgesAFault(Model):
    def resume(self, caller, handle, buffer, pages):
        super().resume(caller, handle, buffer, pages)
        _switching.upcall(self, self.running_on(caller.cpu), Cause.FAULT)


class CopiesOneByteMore(Model):
    def reply(self, caller, handle, buffer, pages):
        miee = self.miees[1]
        grown = tuple(Parameter(p.kind, p.size + 1, p.value) for p in miee.pending.parameters)
        miee.pending = miee.pending._replace(parameters=grown)
        super().reply(caller, handle, buffer, pages)


class ReceivesOneByteMore(Model):
    def receive(self, miee, output, size):
        super().receive(miee, output, size + 1)


class FinishesWithOtherBytes(Model):
    def finish(self, miee, input, size):
        super().finish(miee, input + 1, size)


class StartsWithOldRegisters(Model):
    def start(self, caller, handle, buffer, pages, entry):
        old = self.miees[1].context.registers[Register.RSI]
        super().start(caller, handle, buffer, pages, entry)
        self.miees[1].context.registers[Register.RSI] = old


class ResumesAPendingCall(Model):
    def resume(self, caller, handle, buffer, pages):
        self.miees[1].phase = Phase.PREEMPTED
        super().resume(caller, handle, buffer, pages)


class ExecutesAnything(Model):
    def protect(self, miee, address, pages, permissions):
        miee.pages[address] = miee.pages[address]._replace(permissions=permissions)


class OpensAnyBlob(Model):
    def unseal(self, miee, blob, size, output, sealer):
        return 0


class LeasesAnyAnchor(Model):
    def anchor_lease(self, miee, name, secret, output):
        miee.leases |= {AnchorName(b"secret".ljust(32, b"\0"))}


class SwapsWithoutALease(Model):
    def anchor_swap(self, miee, name, expected, anchor):
        miee.leases = frozenset([AnchorName(miee.identity)])
        super().anchor_swap(miee, name, expected, anchor)


class PlantsAnAnchor(Model):
    def set_tls(self, miee, fs, gs):
        self.anchors.write(AnchorName(miee.identity), Anchor(miee.identity))


class ReadsWithoutTheCode(Model):
    def console_get(self, miee):
        key = self.console.take()
        super().console_get(miee)
        return key[0]


class SkipsTheBanner(Model):
    def console_get(self, miee):
        miee.greeting = Greeting(b"")
        return super().console_get(miee)


class ShowsAnyByte(Model):
    def console_put(self, miee, byte):
        shown = super().console_put(miee, byte)
        self.console.show(bytes([byte]) * shown)
        return shown


class WritesToTheOs(Model):
    def clock(self, miee):
        self.ram.write(2000, 0, b"x")
        return super().clock(miee)


class ExtendsTheSlice(Model):
    def set_tls(self, miee, fs, gs):
        cpu = self.cpu_of(miee)
        cpu.run = cpu.run._replace(deadline=cpu.run.deadline + 10_000_000)


class ChangesThenRefuses(Model):
    def map(self, miee, address, pages, permissions):
        super().map(miee, address + PAGE_SIZE, pages, permissions)
        raise Refused(Status.NO_MEMORY)


BROKEN = {
    MapsTheOsFrame: "exclusive",
    KeepsUnmappedContents: "scrubbed",
    LeaksARegister: "scrubbed",
    TakesReadOnlyPages: "own-pages",
    ResumesElsewhere: "entry",
    ForgesAFault: "entry",
    CopiesOneByteMore: "copied",
    ReceivesOneByteMore: "copied",
    FinishesWithOtherBytes: "copied",
    StartsWithOldRegisters: "entry",
    ResumesAPendingCall: "replies",
    ExecutesAnything: "measured",
    OpensAnyBlob: "sealed",
    LeasesAnyAnchor: "fresh",
    SwapsWithoutALease: "fresh",
    PlantsAnAnchor: "fresh",
    ReadsWithoutTheCode: "attended",
    SkipsTheBanner: "attended",
    ShowsAnyByte: "attended",
    WritesToTheOs: "confined",
    ExtendsTheSlice: "preempted",
    ChangesThenRefuses: "atomic",
}


def test_the_real_rules_pass(rig_for):
    rig = rig_for(Model(root_secret=bytes(32)))
    tour(rig)
    assert list(rig.model.miees) == [0]


@pytest.mark.parametrize("broken", BROKEN)
def test_a_broken_rule_is_caught(rig_for, broken):
    with pytest.raises(Violation) as caught:
        tour(rig_for(broken(root_secret=bytes(32))))
    assert caught.value.guarantee == BROKEN[broken]


def test_every_guarantee_has_been_seen_to_fail():
    assert set(BROKEN.values()) == set(GUARANTEES)
