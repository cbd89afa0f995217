"""Shared pages: what each side sees of them, and what they can never become."""

from minibox._abi.monitor import PAGE_SIZE, SHARED_PAGES
from minibox.model import Kind, Parameter

from ..puppet.layout import Place
from ..steps import Map, Read, Write
from ..wire import BY_DEVICE, DEVICE_PAGE, MONITOR_PAGE, WireRights
from .script import (
    CODE_PAGES,
    EDGE,
    FAR,
    FREE,
    MARKER,
    RW,
    SCRATCH,
    Collection,
    Miee,
    Region,
    Script,
)

SCENARIOS = Collection("sharing")
scenario = SCENARIOS.scenario

_SECOND = FREE + PAGE_SIZE


def _sharer(script: Script, spares: int = 0) -> tuple[Miee, Region]:
    """Return a puppet with two shared pages at `FREE`. The RE's addresses are theirs alone."""
    miee, pages = script.puppet(spares), script.region(2)
    shared = script.alias(pages.page, pages.page + 1)
    miee.call("share", *shared.span)
    miee.gate("map_shared", FREE, 2)
    return miee, shared


@scenario("copied")
def both_ways(script: Script) -> None:
    """Each side sees the other's stores on either CPU, and the OS's accesses end nothing."""
    miee, shared = _sharer(script)
    script.do(Write(shared.page + 1, MARKER, by=1))
    miee.load(_SECOND, "DATA")
    miee.load(FREE + 512, "ZEROS", cpu=1)
    miee.store(_SECOND - 8, MARKER, cpu=1)
    script.do(Read(shared.page, PAGE_SIZE - 8, 8, expect="DATA"))
    miee.faults(Place.LOAD, _SECOND + PAGE_SIZE)


@scenario("exclusive")
def with_a_device(script: Script) -> None:
    """A shared page stays open to DMA."""
    miee, shared = _sharer(script)
    script.do(Write(shared.page, MARKER, by=BY_DEVICE))
    miee.load(FREE, "DATA")
    miee.store(_SECOND, MARKER)
    script.do(Read(shared.page + 1, by=BY_DEVICE, expect="DATA"))


@scenario("own-pages")
def only_what_is_mapped(script: Script) -> None:
    """An offer alone changes no address, and the MIEE may take less than all of it."""
    miee, shared = script.loaded(spares=1), script.region(3, filled=True)
    miee.call("share", *shared.span)
    miee.finalize().start()
    miee.faults(Place.LOAD, EDGE)
    miee.gate("map_shared", EDGE, 2)
    miee.load(EDGE + PAGE_SIZE, "DATA")
    miee.faults(Place.LOAD, EDGE + 2 * PAGE_SIZE)
    miee.gate("map", FREE, 1, RW, expect="NO_MEMORY")


@scenario("copied")
def most_pages(script: Script) -> None:
    """All that can be shared is, with pages out of order, repeated and in the buffer too."""
    miee, pages = script.puppet(spares=3), script.region(SHARED_PAGES, filled=True)
    shared = Region(script.area(SHARED_PAGES), pages.page, SHARED_PAGES)
    script.do(Map(0, shared.address, pages.page, SHARED_PAGES))
    for index, page in ((1, pages.page + 9), (2, miee.buffer.page + 1)):
        script.do(Map(0, shared.part(index).address, page))
    miee.call("share", *shared.span)
    miee.gate("map_shared", FAR, SHARED_PAGES)
    for index in (0, 1, 2, 3, 9, SHARED_PAGES - 1):
        miee.jump(Place.STORE, FAR + index * PAGE_SIZE + 8 * index)
    miee.load(FAR + 9 * PAGE_SIZE + 8, "DATA")


@scenario("measured")
def never_code(script: Script) -> None:
    """A shared page cannot be executed, even if it holds code that is under the root."""
    miee, shared = _sharer(script)
    script.do(Write(shared.page, CODE_PAGES[1]))
    miee.faults(FREE)
    miee.make_code(FREE, 1, expect="ADDRESS_EMPTY")
    miee.faults(FREE)


@scenario("exclusive", "confined")
def closed_to_hypercalls(script: Script) -> None:
    """No hypercall maps over a shared page, changes it, or takes a pointer into it."""
    miee, _ = _sharer(script, spares=4)
    for address in (FREE - PAGE_SIZE, _SECOND):
        miee.gate("map", address, 2, RW, expect="ADDRESS_IN_USE")
        miee.gate("move", SCRATCH + PAGE_SIZE, address, 2, expect="ADDRESS_IN_USE")
    miee.gate("unmap", FREE, 1, expect="ADDRESS_EMPTY")
    miee.gate("protect", FREE, 1, 0, expect="ADDRESS_EMPTY")
    miee.gate("move", FREE, EDGE, 1, expect="ADDRESS_EMPTY")
    miee.gate("pcr_read", 0, FREE, expect="BAD_POINTER")
    miee.gate("call_out", FREE, expect="BAD_POINTER")
    miee.call_out(Parameter(Kind.IN, 8, FREE), expect="BAD_BYTES")
    miee.gate("map", FREE - PAGE_SIZE, 1, RW)
    miee.gate("map", _SECOND + PAGE_SIZE, 1, RW)
    miee.store(_SECOND + PAGE_SIZE - 8, MARKER)


@scenario("own-pages")
def taken_back(script: Script) -> None:
    """When the OS moves a shared page, both CPUs follow. When it unmaps one, nothing runs."""
    miee, shared = _sharer(script)
    for cpu in (0, 1):
        miee.jump(Place.STORE, _SECOND, cpu=cpu)
    script.do(Map(0, shared.part(1).address, script.region().page))
    for cpu in (1, 0):
        miee.load(_SECOND + 8 * cpu, "ZEROS", cpu=cpu)
        miee.jump(Place.STORE, _SECOND + 8 * cpu, cpu=cpu)
    for rights in (WireRights.NONE, WireRights.READ_ONLY):
        script.do(Map(0, shared.address, shared.page, 1, rights))
        miee.enter("reply", "NOT_MAPPED")
    script.do(Map(0, shared.address, shared.page))
    miee.load(_SECOND, "DATA")


@scenario("exclusive")
def given_away(script: Script) -> None:
    """Between runs a shared page can be given to any MIEE, and is then out of reach."""
    miee, shared = _sharer(script)
    miee.store(FREE, MARKER)
    for taker in (script.puppet(), miee):
        taker.call("donate", *shared.part(0).span)
        miee.enter("reply", "PAGE_IN_USE")
        taker.call("reclaim", *shared.part(0).span)
        miee.load(FREE, "ZEROS")
    miee.call("donate", *shared.part(0).span)
    script.do(Map(0, shared.address, script.region(filled=True).page))
    miee.gate("map", EDGE, 1, RW)
    miee.store(FREE, MARKER)
    miee.load(EDGE, "ZEROS")


@scenario("exclusive")
def every_entry_checks(script: Script) -> None:
    """Each way in refuses a shared page that is another MIEE's, mapped by this one or not."""
    victim, shared = script.puppet(), script.alias(script.region().page)
    ready, spinner = script.loaded().finalize(), script.spinner()
    for miee in (ready, spinner):
        miee.call("share", *shared.span)
    script.do(Map(0, shared.address, victim.page_of(SCRATCH)))
    ready.start(expect="PAGE_IN_USE")
    spinner.enter("resume", "PAGE_IN_USE")


@scenario("exclusive")
def not_the_monitor(script: Script) -> None:
    """A shared page cannot be turned to the monitor's memory."""
    miee, shared = _sharer(script)
    script.do(Map(0, shared.address, MONITOR_PAGE))
    miee.enter("reply", "NOT_RAM")


@scenario("exclusive")
def not_a_device(script: Script) -> None:
    """Nor to a device. The buffer and the shared pages are tested as one range."""
    miee, shared = _sharer(script)
    in_use = script.alias(miee.page_of(SCRATCH))
    script.do(Map(0, shared.part(1).address, DEVICE_PAGE))
    miee.call("reply", *in_use.span, expect="NOT_RAM")
    miee.call("reply", script.area(), 1, expect="NOT_MAPPED")


@scenario("exclusive", "own-pages")
def lent_while_running(script: Script) -> None:
    """While the MIEE runs, its shared pages cannot be given away, and the OS uses them freely."""
    miee, shared = _sharer(script)
    other = script.loaded()
    miee.jump(Place.SPIN, expect="PREEMPTED")
    for taker in (miee, other):
        taker.call("donate", *shared.part(1).span, expect="PAGE_LENT")
        script.overlap(miee)
    other.add(shared.part(0), FREE, RW, expect="PAGE_LENT")
    script.overlap(miee)
    script.do(Write(shared.page, MARKER))
    script.overlap(miee)
    miee.enter("resume", "PREEMPTED")


@scenario("scrubbed", "exclusive")
def after_teardown(script: Script) -> None:
    """Teardown leaves shared pages as they are, and the slot's next MIEE has its own or none."""
    miee, shared = _sharer(script)
    miee.store(FREE, MARKER)
    miee.call("destroy")
    script.do(Read(shared.page, expect="DATA"))
    plain = script.puppet()
    plain.faults(Place.LOAD, FREE)
    plain.gate("map_shared", FREE, 1, expect="NOT_OFFERED")
    plain.call("destroy")
    _sharer(script)[0].load(FREE, "ZEROS")
