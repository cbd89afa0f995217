"""Whether a broker ends well or is killed, Linux gets back all that it had."""

import gc
import hashlib
import os
import random
import statistics
import threading

import minibox
from conformance.guest import shell
from conformance.guest.shell import BUSYBOX, DISK_BYTES, Holder, Script, await_release
from minibox._abi.monitor import SLOTS

SOAK_RUNS = int(os.environ.get("MINIBOX_SOAK_RUNS", "0"))
RUNS = 24
HALF = DISK_BYTES // 2
SLACK_KIB = 1024
"""Linux's own use varies by less than this. Each run takes four times as much."""

# Megabytes of free pages move between a zone and each CPU's own lists, so one read must see both.
USED_KIB = """
echo 3 >/proc/sys/vm/drop_caches; cat /proc/sys/vm/stat_refresh
awk '/managed/ {n += $2} /pages free/ {n -= $3} /count:/ {n -= $2} END {print 4 * n}' /proc/zoneinfo
"""
SAMPLES = 5

# Each turn reads into fresh page cache by DMA, so it soon gets the pages that were last freed.
DISK_LOAD = """
rm -f /tmp/enough
while [ ! -e /tmp/enough ]; do
    dd if={disk} of={disk} bs={half} count=1 seek=1 conv=notrunc,fsync 2>/dev/null
    echo 1 >/proc/sys/vm/drop_caches
    md5sum <{disk}
done
"""


def test_killing_brokers_under_disk_load_harms_nothing(guest, bench, disk):
    expected = disk.read_bytes()[:HALF] * 2
    line = f"{hashlib.md5(expected).hexdigest()}  -"
    load = Script(guest, DISK_LOAD.format(disk=bench.disk, half=HALF))
    dice = random.Random(0)
    try:
        for turn in range(SLOTS + 2):
            holder = Holder(guest, boxed=True)
            shell.run(guest, f"kill -9 {holder.pid}")
            assert holder.finish() == (128 + 9, "")
            # This one dies at any point of its start.
            pause = dice.randrange(20_000 * (turn + 1))
            shell.run(guest, f"rm /tmp/stop; {shell.BOXED} & usleep {pause}; kill -9 $!")
            assert load.line() == line
    finally:
        shell.run(guest, "touch /tmp/enough")
    status, rest = load.finish()
    assert (status, {line, *rest.splitlines()}) == (0, {line})
    assert disk.read_bytes() == expected
    await_release(guest)
    assert Holder(guest, boxed=True).finish() == (0, "intact\n")
    assert (
        shell.run(guest, "cat /proc/sys/kernel/tainted; dmesg | grep -c 'Bad page' || :")
        == "0\n0\n"
    )


def in_use(guest):
    """Return what the guest and this process hold: first what must not grow, then KiB of RAM."""
    await_release(guest)
    count = "ls /proc/1/fd /proc/$(pidof minibox-keeper)/fd | wc -l; wc -l </proc/1/mounts"
    processes = "ls /proc/[0-9]*/exe -L 2>/dev/null | wc -l"
    gc.collect()
    counts = [*map(int, shell.run(guest, f"{count}; {processes}").split())]
    counts += [len(os.listdir("/proc/self/fd")), threading.active_count()]
    samples = [int(kib) for kib in shell.run(guest, USED_KIB * SAMPLES).split()]
    print(f"KiB in use: {samples}")
    return counts, statistics.median(samples)


def test_runs_in_a_row_leak_nothing(guest, name, bench):
    def run(count):
        for number in range(count):
            command = [BUSYBOX, "echo", str(number)]
            result = minibox.run(command, backend=name, stdin=b"", capture_output=True)
            assert (result.status, result.stdout) == (0, b"%d\n" % number)

    run(3)
    counts, kib = in_use(guest)
    run(SOAK_RUNS or max(SLOTS + 1, RUNS // (bench.stride or RUNS)))
    counts_after, kib_after = in_use(guest)
    print(f"{name}: the guest uses {kib_after - kib:+} KiB more than before")
    assert all(after <= before for after, before in zip(counts_after, counts, strict=True))
    assert kib_after - kib < SLACK_KIB
