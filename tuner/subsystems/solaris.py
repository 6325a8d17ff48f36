"""The TCP settings of Solaris and illumos, as a script and a note for the administrator."""

from __future__ import annotations

from tuner.model.facts import Facts
from tuner.model.kernel import solaris_command
from tuner.model.plan import Plan
from tuner.model.text import printable
from tuner.subsystems.by_hand import ByHandSubsystem
from tuner.subsystems.entries import (
    TemplateEntry,
    comment,
    render,
)


def snippets(plan: Plan) -> dict[str, str]:
    """By file name. Empty on any other system."""
    commands, lines = [], []
    for decision in plan.decisions:
        target = decision.target
        if target.kind in ("ipadm", "ndd"):
            command = solaris_command(target.kind, target.name, decision.value or "")
            commands.append(TemplateEntry(target.kind, command, comment(decision)))
        elif target.kind == "etc-system":
            line = f"set {target.name}={decision.change.was}"
            lines.append(TemplateEntry(printable(target.scope), line, comment(decision)))
    files = {"tcp-settings.sh": commands, "etc-system.snippet": lines}
    return {name: render(f"{name}.j2", entries=found) for name, found in files.items() if found}


class SolarisSubsystem(ByHandSubsystem):
    def snippets(self, plan: Plan, facts: Facts) -> dict[str, str]:
        return snippets(plan)


SUBSYSTEMS = (
    *(
        SolarisSubsystem(
            tool,
            tool,
            in_an_image=True,
            not_in_a_shadow=None,
            drop_in=None,
            is_per_apache=False,
            unset_text="the kernel's value",
        )
        for tool in ("ipadm", "ndd")
    ),
    SolarisSubsystem(
        "etc-system",
        "etc-system",
        in_an_image=True,
        not_in_a_shadow=None,
        drop_in=None,
        is_per_apache=False,
    ),
)
