"""Turns a hypercall's settings into steps. A refusal changes nothing, so many share one stage."""

from minibox._abi.hypercalls import Hypercall, Side
from minibox._abi.monitor import PAGE_SIZE, PARAMETERS, SLOTS, Registers
from minibox.model import Config, Descriptor, Parameter

from .. import steps
from ..puppet import image
from ..puppet.layout import Place
from ..steps import Symbol, Value
from ..wire import ABSENT_PAGE, DEVICE_PAGE, MONITOR_PAGE, WireRights
from . import anchoring
from .flaws import BLOB_SIZE, GOOD, OUTPUT, OVERHEAD, READ_ONLY, Settings
from .script import (
    CODE_PAGES,
    CODE_TREE,
    CONFIG,
    EDGE,
    FRAME,
    FRAME_PAGE,
    RW,
    SCRATCH,
    Miee,
    R,
    Region,
    Script,
)

_STATES = {"start": "ready", "resume": "preempted", "reply": "calling"}
_SPARES = {"reclaim": 3, "map": 2}
_RIGHTS = {
    "absent": WireRights.NONE,
    "read-only": WireRights.READ_ONLY,
    "kernel": WireRights.KERNEL,
}
_SPECIAL = {"device": DEVICE_PAGE, "monitor": MONITOR_PAGE, "nowhere": ABSENT_PAGE}
_PENDING_SEQUENCE, _PENDING_PAGES = 2, 3
_SHARED_BEFORE = EDGE - 32 * PAGE_SIZE


class Stage:
    """MIEEs in every state and ranges with every flaw, each made when first needed."""

    def __init__(self, script: Script, call: Hypercall) -> None:
        self._script, self._call = script, call
        self._cast: dict[str, Miee] = {}
        self._ranges: dict[object, int] = {}
        self._last_written: bytes | None = None
        self._is_set = False
        self._fillers: list[Miee] = []
        self._good = script.region(_PENDING_PAGES + 1, filled=True)

    def attempt(self, changes: Settings, expect: str, note: str = "") -> None:
        settings = GOOD.get(self._call.name, {}) | changes
        for name in [name for name in settings if name.endswith("_skew") and name != "source_skew"]:
            settings[name.removesuffix("_skew")] += settings[name]
        if self._script.root and not self._is_set:
            self._set_situation(settings.get("situation", ()))
        if self._call.side is Side.RE:
            self._by_re(settings, expect, note)
        else:
            self._by_miee(settings, expect, note)

    def _set_situation(self, situation: tuple[str, ...]) -> None:
        self._is_set, name = True, self._call.name
        if name == "anchor_lease":
            anchoring.before_lease(self._script, self._member("obedient"), situation)
        elif name == "anchor_swap":
            anchoring.before_swap(self._script, self._member("obedient"), situation)
        elif name in ("anchors_load", "anchors_save"):
            anchoring.before_table_call(self._script, name, situation)
        elif "held" in situation:
            self._script.puppet().gate("console_get")

    def _member(self, state: str, settings: Settings | None = None) -> Miee:
        """Its RE has `offered` so many pages. With `shared`, the call has been made before."""
        state = "preempted" if state == "running" else state
        shared = (settings or {}).get("shared", False)
        usual = 2 if shared or self._call.name == "map_shared" else 0
        offered = (settings or {}).get("offered", usual)
        key = f"{state} {offered} {shared}"
        if key not in self._cast:
            self._cast[key] = miee = self._make(state, offered)
            if shared and self._call.side is Side.MIEE:
                miee.gate("map_shared", _SHARED_BEFORE, offered)
        return self._cast[key]

    def _make(self, state: str, offered: int = 0) -> Miee:
        script = self._script
        if state == "gone":
            miee = script.create()
            miee.spares = self._good
            miee.call("destroy")
            return miee
        miee = script.loaded(1 if state == "bystander" else _SPARES.get(self._call.name, 0))
        if offered:
            miee.call("share", *script.region(offered).span)
        if state != "bystander":
            miee.add(script.region(filled=True), READ_ONLY, R)
            miee.add(script.region(), EDGE, RW)
        if state == "touched":
            script.do(steps.Read(miee.page_of(SCRATCH)))
        elif state not in ("building", "bystander"):
            miee.finalize()
        if state == "calling":
            miee.buffer = script.region(_PENDING_PAGES)
            miee.start().gate("call_out", image.WAITING)
        elif state == "preempted":
            miee.start().jump(Place.SPIN, expect="PREEMPTED")
        elif state == "exited":
            miee.start().gate("exit", 0)
        elif state == "obedient":
            miee.start()
        return miee

    def _by_re(self, settings: Settings, expect: str, note: str) -> None:
        """`state` picks the MIEE. A `stranger` is another process. With `full`, no slot is free."""
        name, process = self._call.name, int(settings.get("stranger", False))
        state = settings.get("state", _STATES.get(name, "building"))
        miee = self._member(state, settings)
        self._fill_slots(settings.get("full", False))
        values: dict[str, Value] = {
            "handle": Symbol(miee.name, settings.get("handle_xor", 0)),
            "token": Symbol("token", settings.get("token_xor", 0)),
            "tag": miee.tag ^ settings.get("tag_xor", 0),
        }
        if names := {"source", "buffer", "config", "page"} & dict(self._call.arguments).keys():
            address, values["pages"] = self._range(miee, process, settings)
            source = settings.get("source", address + settings.get("source_skew", 0))
            values[names.pop()] = source
        arguments = [(values | settings)[argument.name] for argument in self._call.arguments]
        overlaps = state == "running" or "lent" in settings.get("flawed", ())
        running = None
        if overlaps:
            running = miee if state == "running" else self._member("running")
        self._script.call(name, *arguments, process=process, expect=expect, note=note)
        if running:
            self._script.overlap(running)

    def _fill_slots(self, full: bool) -> None:
        while full and len(self._cast) + len(self._fillers) < SLOTS:
            self._fillers.append(self._script.create())
        if self._fillers and not full:
            self._fillers.pop().call("destroy")

    def _range(self, miee: Miee, process: int, settings: Settings) -> tuple[int, int]:
        """Map good pages, then one of each kind in `flawed`. A `small` buffer has two pages."""
        name, flawed = self._call.name, settings.get("flawed", ())
        good = miee.spares if name == "reclaim" else self._good
        if name == "finalize":
            config = {key: settings.get(key, getattr(CONFIG, key)) for key in Config.MEMBERS}
            self._write_first(Config(**config).pack())
        elif name == "reply":
            self._write_first(settings.get("sequence", _PENDING_SEQUENCE).to_bytes(8, "little"))

        if "pages" in dict(self._call.arguments):
            least = _PENDING_PAGES if name == "reply" and not settings.get("small") else 2
            count = max(1, least - len(flawed))
            layout = [(good.page + n, WireRights.WRITABLE) for n in range(count)]
            for kind in flawed:
                rights = _RIGHTS.get(kind, WireRights.WRITABLE)
                layout.append((self._page(kind, good) or good.page + good.pages - 1, rights))
        else:
            page = next(filter(None, (self._page(kind, good) for kind in flawed)), good.page)
            layout = [
                (page, next((_RIGHTS[k] for k in flawed if k in _RIGHTS), WireRights.WRITABLE))
            ]

        key = process, *layout
        if key not in self._ranges:
            self._ranges[key] = address = self._script.area(len(layout))
            for index, (page, rights) in enumerate(layout):
                self._script.do(steps.Map(process, address + index * PAGE_SIZE, page, 1, rights))
        return self._ranges[key], len(layout)

    def _page(self, kind: str, good: Region) -> int | None:
        match kind:
            case "again":
                return good.page
            case "free":
                return self._good.page
            case "lent":
                return self._member("running").buffer.page + 1
            case "code":
                return self._member("building").image.page
            case "table":
                return self._member("building").tables.page
            case "another's spare":
                return self._member("bystander").spares.page
        return _SPECIAL.get(kind)

    def _write_first(self, data: bytes) -> None:
        if data != self._last_written:
            self._script.do(steps.Write(self._good.page, data))
            self._last_written = data

    def _by_miee(self, settings: Settings, expect: str, note: str) -> None:
        name = self._call.name
        fresh = name == "upcall_return"
        miee = self._make("obedient") if fresh else self._member("obedient", settings)
        if name == "upcall_return":
            self._prepare_upcall(miee, settings)
        elif name == "call_out":
            self._prepare_descriptor(miee, settings)
        elif name == "unseal":
            self._prepare_blob(miee, settings)
        elif name == "make_code" and self._last_written is None:
            self._last_written = CODE_PAGES[1]
            miee.store(OUTPUT, CODE_PAGES[1])
            miee.store(SCRATCH, CODE_TREE.proof(1))
        arguments = [settings[argument.name] for argument in self._call.arguments]
        miee.gate(name, *arguments, expect=expect, note=note)

    def _prepare_upcall(self, miee: Miee, settings: Settings) -> None:
        if settings.get("in_upcall", True):
            miee.jump(Place.INVALID, expect="UPCALL")
            miee.store(FRAME + Registers.OFFSETS["rip"], Place.DONE.to_bytes(8, "little"))
        miee.gate("protect", FRAME_PAGE, 1, settings.get("frame_permissions", RW))

    def _prepare_descriptor(self, miee: Miee, settings: Settings) -> None:
        """A descriptor at the end of `EDGE` lacks only its last byte."""
        parameters = tuple(settings.get(f"parameter_{n}", Parameter()) for n in range(PARAMETERS))
        data, address = Descriptor(1, parameters).pack(), settings["descriptor"]
        if address == SCRATCH:
            miee.store(address, data)
        elif address // PAGE_SIZE == EDGE // PAGE_SIZE:
            miee.store(address, data[:-1])

    def _prepare_blob(self, miee: Miee, settings: Settings) -> None:
        """Each `patch` is the offset of some bytes to overwrite."""
        if self._script.root:
            miee.gate("seal", READ_ONLY, BLOB_SIZE - OVERHEAD, 0, SCRATCH)
        else:
            data = bytes(BLOB_SIZE - OVERHEAD)
            miee.store(SCRATCH, steps.Sealed(data, miee.name, miee.name, foreign=True))
        for name, offset in settings.items():
            if name.endswith("patch"):
                miee.store(SCRATCH + offset, b"oops" if name == "magic_patch" else b"tampered")
