"""The EC2 instance type, as the firmware's tables give it. No network service is asked."""

from __future__ import annotations

import re
from typing import Optional

from tuner.host.base import Host
from tuner.model.unknown import Fact, Unknown
from tuner.probe.textfiles import text_of

_DMI = "/sys/class/dmi/id"
_TYPE = re.compile(r"[a-z][a-z0-9-]{1,20}\.[a-z0-9-]{1,20}")


def read_instance_type(host: Host) -> Fact[Optional[str]]:
    """None where nothing marks the machine as EC2's."""
    vendor, product, bios = (
        text_of(host, f"{_DMI}/{name}").lower()
        for name in ("sys_vendor", "product_name", "bios_version")
    )
    if vendor == "amazon ec2" and _TYPE.fullmatch(product):
        return product
    if vendor == "amazon ec2" or "amazon" in bios:  # Under Xen, the product is "HVM domU".
        return Unknown("this EC2 instance does not show its type")
    return None
