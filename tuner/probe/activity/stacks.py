"""Tells a thread that waits in the middle of a request from one that waits for work.

Both make the same system calls, but the first is many function calls deeper. Only the stack
pointer is read, not what the stack holds.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable

from tuner.host.base import Host
from tuner.model.units import KIB
from tuner.probe.textfiles import text_of

Thread = tuple[int, int]  # Its process, and its own id.

# On httpd 2.4 for x86-64, threads without a request differ by 80 bytes. One that waits for a
# pooled connection is 1 KiB deeper than they are, and one in a tunnel 9 KiB.
_REQUEST_BYTES = 512
_OTHER_SIZE_BYTES = 64 * KIB  # A stack that differs by more is of another size: a library's.
_MAPPING_START = re.compile(r"^[0-9a-f]+(?=-)", re.M)


def in_a_request(host: Host, threads: Iterable[Thread]) -> set[Thread]:
    """Of sleeping threads, among which at least one has no request, as a listener never does."""
    starts: dict[int, list[int]] = {}
    room_bytes = {}
    for pid, thread in threads:
        # Its last two words are the stack pointer and the program counter.
        call = text_of(host, f"/proc/{pid}/task/{thread}/syscall").split()
        if len(call) < 3:
            continue
        if pid not in starts:
            mappings = _MAPPING_START.findall(text_of(host, f"/proc/{pid}/maps"))
            starts[pid] = [int(start, 16) for start in mappings]
        pointer = int(call[-2], 16)
        if index := bisect_right(starts[pid], pointer):  # A stack grows down, towards its start.
            room_bytes[pid, thread] = pointer - starts[pid][index - 1]
    rooms = sorted(set(room_bytes.values()))
    return {
        thread
        for thread, room in room_bytes.items()
        if rooms[bisect_right(rooms, room + _OTHER_SIZE_BYTES) - 1] - room > _REQUEST_BYTES
    }
