import pytest

from tests.support.kernels import NO_PROC, linux
from tuner.model.finding import Severity


class TestSwappiness:
    RULE = "swappiness"

    def test_fires_with_swap_on_disk(self, server):
        host = server(swap="2G")

        assert host.changes(self.RULE) == {"vm.swappiness": "10"}
        host.fix(self.RULE)

    def test_a_pasted_200_is_mended_in_its_own_line(self, server):
        path = "/etc/sysctl.d/99-web.conf"
        host = server(swap="2G", files={path: "vm/swappiness = 200\n"})

        assert host.check(self.RULE).items[0].severity is Severity.WARNING
        host.fix(self.RULE)
        assert host.read(path).endswith("\nvm/swappiness = 10\n")

    @pytest.mark.parametrize(("swap", "value"), [("0", 60), ("2G", 30), ("2G", 1)])
    def test_quiet(self, server, swap, value):
        assert not server(swap=swap, sysctls={"vm.swappiness": value}).check(self.RULE).items

    def test_unknown_swap_is_unchecked(self, server):
        assert server(memory=None).check(self.RULE).unchecked

    @pytest.mark.parametrize("options", [{}, {"memory": None, "live": NO_PROC}])
    def test_200_is_flagged_without_swap_and_without_a_kernel(self, server, options):
        host = linux(server, "vm.swappiness=200\n", **options)

        assert host.changes(self.RULE) == {"vm.swappiness": "10"}
        host.fix(self.RULE)

    def test_a_high_value_suits_compressed_swap(self, server):
        zram = {"/proc/swaps": "Filename\n/dev/zram0 partition\n"}

        assert (
            not linux(server, "vm.swappiness=180\n", files=zram, swap="2G").check(self.RULE).items
        )
