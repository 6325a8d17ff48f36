import pytest

from tests.support.kernels import Replayed
from tuner.model.kernel import Kernel
from tuner.model.system import System
from tuner.probe.system.kernel import read_kernel

LOG = (
    "[9.1] swapper/0: page allocation failure: order:0, mode:0x820(GFP_ATOMIC)\n"
    "[9.2] kworker/1:1: page allocation failure: order:9, mode:0x40cc0(GFP_KERNEL)\n"
)


@pytest.mark.parametrize(
    ("wake_ups", "log", "failures"), [(5, LOG, 1), (0, LOG, 0), (5, None, None)]
)
def test_failed_allocations_come_from_the_log(tmp_path, wake_ups, log, failures):
    files = {"/proc/vmstat": f"nr_free_pages 1\npageoutrun {wake_ups}\n"}
    host = Replayed(tmp_path, "linux", "httpd", files, lambda argv: log)

    assert read_kernel(host, System()).allocation_failures == failures


def test_what_cannot_be_read_is_not_zero(tmp_path):
    names = ("vmstat", "net/softnet_stat", "net/sockstat", "net/route")
    files = {f"/proc/{name}": b"\xff\x00 TCP: orphan x\n" for name in names}

    assert read_kernel(Replayed(tmp_path, "linux", "httpd", files, None), System()) == Kernel()
