"""Which host to read: this machine, a container on it, a copied tree or a checkout."""

from __future__ import annotations

from tuner.host.base import Host
from tuner.host.live import LiveHost
from tuner.host.root import RootHost
from tuner.model.errors import InputError
from tuner.model.selection import Selection
from tuner.probe.apache.discovery.choice import only_one
from tuner.probe.apache.discovery.installations import find_installations
from tuner.probe.apache.discovery.instances import find_instances, instance_of


def open_host(selection: Selection) -> Host:
    if selection.mappings and (selection.root or selection.pid or not selection.config):
        raise InputError("--map needs --config, and cannot be used with --root or --pid")
    if selection.root is not None:
        if selection.pid is not None:
            raise InputError("--pid cannot be used with --root: a copied tree has no processes")
        root = RootHost(selection.root)
        if selection.config or selection.server_root or any(map(root.is_dir, ("/etc", "/var"))):
            return root
        from tuner.probe.checkout.placing import host_of_etc

        return host_of_etc(LiveHost(), selection.root) or root
    host = LiveHost()
    if selection.pid is not None:
        chosen = instance_of(host, find_instances(host), selection.pid)
    elif selection.config:
        from tuner.probe.checkout.placing import checkout_host

        return checkout_host(host, selection) or host
    elif selection.server_root or find_installations(host):
        return host
    else:  # A machine that has Apache only in containers.
        instances = find_instances(host)
        if not instances or not all(instance.in_container for instance in instances):
            return host
        chosen = only_one(instances)
    if not chosen.in_container:
        return host
    from tuner.host.container import ContainerHost

    return ContainerHost(host, chosen.parent.pid)
