"""Debian's ModSecurity and core rule set in a sandbox, without installing them on this machine."""

from __future__ import annotations

from tests.support.debs import unpacked
from tests.support.sandbox import Sandbox

CONFIG = "/etc/modsecurity/modsecurity.conf"
DATA = "/var/cache/modsecurity"
HOST = "shop.test"  # The rules object to an address in the Host header.


def install(box: Sandbox) -> None:
    """As the package's README says: its recommended file, with the engine on."""
    root = unpacked("modsecurity", "libapache2-mod-security2", "modsecurity-crs")
    box.overlay_usr(root)
    box.run("cp", "-a", f"{root}/etc/.", "/etc")
    box.run("install", "-d", "-o", "www-data", "-g", "www-data", DATA)
    recommended = box.read(f"{CONFIG}-recommended").replace("SecDataDir /tmp/", "")
    box.write(CONFIG, recommended.replace("SecRuleEngine DetectionOnly", "SecRuleEngine On"))
    box.enable("unique_id", "security2")
