"""An MIEE that is entered many times, as a module is."""

from minibox._abi.monitor import BUFFER_PAGES, ENTRIES, PAGE_SIZE
from minibox.model import Kind, Parameter

from ..puppet.layout import Place
from ..steps import Fill, Read
from .script import FREE, HOLE, MARKER, RW, SCRATCH, Collection, Script

SCENARIOS = Collection("entries")
scenario = SCENARIOS.scenario


@scenario("entry", "scrubbed")
def state_is_kept(script: Script) -> None:
    """Memory, FS, GS and the vector state last from entry to entry. General registers do not."""
    miee, other = script.puppet(), script.puppet(process=1)
    miee.store(SCRATCH, MARKER)
    miee.gate("set_tls", SCRATCH, SCRATCH + 8)
    for entry, place, cpu in ((ENTRIES - 1, "LAST_ENTRY", 0), (0, "ENTRY", 1)):
        miee.gate("finish", 0, 0, expect="OK FINISHED")
        other.load(SCRATCH, "ZEROS")
        miee.start(entry, place, cpu=cpu)
        miee.jump(Place.LOAD_FS, expect="DATA")
        miee.jump(Place.LOAD_GS, expect="DATA")


@scenario("entry", "replies")
def no_other_way_in(script: Script) -> None:
    """After `finish` there is nothing to return to, and only its own process may enter."""
    miee = script.puppet()
    miee.gate("finish", 0, 0, expect="OK FINISHED")
    # The buffer still holds the sequence number of the last call.
    miee.enter("reply", "WRONG_STATE")
    miee.enter("resume", "WRONG_STATE")
    miee.add(script.region(), FREE, RW, expect="WRONG_STATE")
    miee.call("finalize", miee.buffer.address, expect="WRONG_STATE")
    for entry in (1, ENTRIES):
        miee.start(entry, "BAD_ENTRY")
    miee.start(expect="WRONG_PROCESS", process=1)
    miee.start()


@scenario("entry", "replies")
def only_the_back_gate(script: Script) -> None:
    """An entry in progress cannot be abandoned for another, so no call's reply goes unchecked."""
    miee = script.puppet()
    miee.gate("finish", 0, 0, expect="OK FINISHED")
    miee.start()
    miee.call_out(Parameter(Kind.IN, 8, SCRATCH))
    miee.start(expect="WRONG_STATE")
    miee.enter("resume", "WRONG_STATE")
    miee.enter("reply", "WRONG_PROCESS", process=1)
    miee.enter("reply", "DONE")
    miee.jump(Place.SPIN, expect="PREEMPTED")
    miee.start(expect="WRONG_STATE")


@scenario("entry")
def finishing_in_the_upcall(script: Script) -> None:
    """The OS cannot clear the upcall's mask by entering again."""
    miee = script.puppet()
    miee.jump(Place.INVALID, expect="UPCALL")
    miee.gate("finish", 0, 0, expect="OK FINISHED")
    miee.start()
    miee.jump(Place.INVALID, expect="FAULTED")


@scenario("copied", "scrubbed")
def only_the_named_bytes(script: Script) -> None:
    """Arguments and results cross to the byte, over the edges of pages."""
    miee = script.puppet()
    script.do(Fill(miee.buffer.page + 1, 1))
    miee.gate("receive", SCRATCH + 5, PAGE_SIZE + 77)
    miee.gate("receive", HOLE, 0)
    miee.store(SCRATCH + PAGE_SIZE - 9, MARKER)
    miee.gate("finish", SCRATCH + 3, PAGE_SIZE + 21, expect="OK FINISHED")
    miee.start()


@scenario("copied")
def largest_transfer(script: Script) -> None:
    """Each call can use the largest buffer to its last byte, and not one more."""
    miee, room = script.loaded(), BUFFER_PAGES * PAGE_SIZE
    miee.add(script.region(BUFFER_PAGES + 1, filled=True), FREE, RW)
    miee.buffer = script.region(BUFFER_PAGES, filled=True)
    beyond = script.region(filled=True)
    miee.finalize().start()
    miee.gate("receive", FREE + 3, room + 1, expect="BUFFER_TOO_SMALL")
    miee.gate("receive", FREE + 3, room)
    miee.gate("finish", FREE + 9, room + 1, expect="BUFFER_TOO_SMALL")
    miee.gate("finish", FREE + 9, room, expect="OK FINISHED")
    script.do(Read(beyond.page, expect="DATA"))
