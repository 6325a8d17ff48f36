"""Planning for an EC2 instance that does not exist yet."""

from __future__ import annotations

from tuner.advice.ec2 import shipped_types
from tuner.advice.other_machine import on_other_machine
from tuner.model.facts import Facts
from tuner.model.machine_types import find_type
from tuner.model.units import counted, format_size


def on_instance(facts: Facts, name: str) -> Facts:
    found = find_type(shipped_types(), name)
    return on_other_machine(facts, found.memory_bytes, found.vcpus)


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
