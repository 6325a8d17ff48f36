"""Takes tuner and a job to each host, and brings back the answers."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path

from tuner.fleet.bundle.archive import bundle_bytes
from tuner.fleet.model import Inventory, SkippedHost
from tuner.fleet.transport import wire
from tuner.fleet.transport.ansible import play
from tuner.fleet.transport.survey import InventoryHost
from tuner.model.errors import InputError

TIMEOUT_S = 1800  # Far beyond any apply, yet a host that hangs does not hold the fleet for ever.


class JobSender:
    def __init__(self, inventory: Inventory, scratch: Path) -> None:
        self._inventory, self._scratch = inventory, scratch
        self._obstacles: dict[str, str] = {}

    def prepare(self, remote: InventoryHost) -> str:
        """Builds the file for this host's kind of Python. Returns why not, or nothing."""
        if remote.abi not in self._obstacles:
            try:
                self._bundle(remote).write_bytes(bundle_bytes([remote.abi]))
                self._obstacles[remote.abi] = ""
            except InputError as error:
                self._obstacles[remote.abi] = str(error)
        return self._obstacles[remote.abi]

    def deliver(
        self, jobs: Sequence[tuple[InventoryHost, wire.Json]]
    ) -> Iterator[tuple[str, wire.Json | SkippedHost]]:
        """Exactly one result for each host, in the order in which they end."""
        orders = {
            remote.name: {
                "python": f"{remote.python} -I",
                "command": shlex.join([str(self._bundle(remote)), "--fleet-job", wire.encode(job)]),
            }
            for remote, job in jobs
        }
        variables = {"tuner_jobs": orders, "tuner_timeout": TIMEOUT_S}
        waiting, cause = dict.fromkeys(orders), "no answer"
        try:
            for reply in play("job.yml", self._inventory, variables, orders) if orders else ():
                if reply.host in waiting:
                    del waiting[reply.host]
                    answer = wire.find_answer(reply.stdout)
                    yield reply.host, answer or SkippedHost(reply.host, reply.reason)
        except InputError as error:  # What earlier hosts did must still be reported.
            cause = str(error)
        yield from ((name, SkippedHost(name, cause)) for name in waiting)

    def _bundle(self, remote: InventoryHost) -> Path:
        return self._scratch / f"tuner-{remote.abi}.pyz"
