"""The manual's pages, and the commands that they show."""

import re
from pathlib import Path

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted((CHECKOUT / "docs").glob("*.md"))]

_FENCE = re.compile(r"^```(\w*)\n(.*?)^```", re.M | re.S)
# `tuner bench` alone is a name. With an argument, it is something to type.
_TYPED = re.compile(
    r"(\w+=\S+ )?((sudo )?tuner (fleet \w+|(?!fleet)\w+) .+|sudo .+|scripts/\S+ .+|python3? -m .+)"
)


def text(page):
    return page.read_text("utf-8")


def blocks(page, language):
    return [body for name, body in _FENCE.findall(text(page)) if name == language]


def scripts(page):
    """Each block as a list of commands, then each command inside a sentence as a list of one.

    A block says where it needs sudo. A sentence does not, so its command gets it.
    """
    found = [_commands(body) for body in blocks(page, "sh")]
    spans = re.findall(r"`([^`]+)`", _FENCE.sub("", text(page)))
    typed = filter(_TYPED.fullmatch, (" ".join(span.split()) for span in spans))
    return found + [[re.sub(r"^tuner (?!fleet)", r"sudo \g<0>", x)] for x in dict.fromkeys(typed)]


def commands(page):
    return [command for script in scripts(page) for command in script]


def _commands(block):
    lines = re.sub(r"\s*\\\n\s*", " ", block).splitlines()
    return [line for line in (re.sub(r"(^|\s+)# .*", "", each) for each in lines) if line]
