"""One image boots in every emulator, and answers over each kind of line.

Each kind carries the whole suite once. A byte on a serial line costs Bochs too much for that.
"""

import pytest

from conformance.lab.commands import conform, output_of
from conformance.lab.machines import MACHINES, booted

WHOLE = {("qemu-bios", "serial"), ("qemu-uefi", "tcp")}
PART = {"serial": "hostile/monitor-memory", "tcp": "hostile/touch-while-running"}


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("image") / "lab.img"
    digest = output_of("image", path)
    return path.read_bytes(), digest


@pytest.fixture(scope="module", params=MACHINES)
def machine(request, image):
    with booted(request.param, image[0]) as line:
        if request.param == "bochs":
            # On a busy host this boot takes longer than the suite waits.
            print(line.expect("type agent or shell"))
        yield request.param, line


# Under UEFI the first run must see the boot messages, which opening a serial port would flush.
@pytest.mark.parametrize("kind", ["tcp", "serial"])
def test_the_suite_passes(image, machine, kind):
    name, line = machine
    with getattr(line, kind)() as target:
        output, page = conform(target, only="" if (name, kind) in WHOLE else PART[kind])
    print(output)
    assert "the monitor's memory" not in output
    assert f"Image: {image[1]}." in page
    assert f"Firmware: {'UEFI' if name == 'qemu-uefi' else 'BIOS'}." in page
    assert ("DMA not validated" in page) == (name == "bochs")
