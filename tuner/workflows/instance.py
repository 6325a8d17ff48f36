"""Planning for an EC2 instance that does not exist yet."""

from __future__ import annotations

from tuner.capacity.transplant import transplant
from tuner.model.facts import Facts
from tuner.model.instances import find_type
from tuner.model.units import counted, format_size
from tuner.workflows.ec2 import shipped_types


def on_instance(facts: Facts, name: str) -> Facts:
    found = find_type(shipped_types(), name)
    return transplant(facts, found.memory_bytes, found.vcpus)


def instance_sentence(name: str) -> str:
    """What a report on `on_instance` says of its subject."""
    found = find_type(shipped_types(), name)
    size = f"{counted(found.vcpus, 'vCPU')}, {format_size(found.memory_bytes)}, no swap"
    sentence = f"Planned for {found.name} ({size}), not for this machine."
    if hours := found.credit_hours(found.vcpus):
        sentence += (
            f" It is burstable: above a baseline of {counted(found.steady_cpus, 'vCPU')} it spends"
            f" CPU credits, and at full load a full balance lasts {hours:.1f} h."
        )
    return sentence
