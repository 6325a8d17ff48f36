"""Takes the secrets out of the facts."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from tuner.model.config import Directive
from tuner.model.facts import Facts
from tuner.model.htaccess import AccessFile
from tuner.model.layout import Layout
from tuner.model.unknown import Unknown
from tuner.snapshot.allowlist import PIPE, REDACTED, kept_arguments, without_credentials

# A line of a key or password file that was included by mistake has the secret as its name.
_DIRECTIVE_NAME = re.compile(r"[a-z][a-z0-9_]{0,47}")
_SECRET_VARIABLE = re.compile(r"pass|pwd|secret|token|key|credential", re.I)
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\])*)\1""")
_MESSAGE_WORD = re.compile(r"[^\s,;()<>]*[^\s,;()<>:.]")
_ODD_TAG = re.compile(r"(</?)[A-Za-z]*[^A-Za-z\s>/][^\s>]*")
_SHORTEST_SECRET = 6  # Anything shorter turns up in ordinary text by chance.


class Redactor:
    """Redacts the directives first, and from what they lost learns what messages must lose."""

    def __init__(self, facts: Facts) -> None:
        self._kept: set[str] = set()
        self._dropped: set[str] = set()
        self._pipes: dict[str, str] = {}
        # Such a value is expanded into arguments that are kept, or printed in a message.
        secrets = {*_secret_definitions(facts), *_error_texts(facts)}
        longest_first = sorted(filter(None, secrets), key=len, reverse=True)
        self._secrets = re.compile("|".join(map(re.escape, longest_first))) if secrets else None
        apache = facts.apache
        config = replace(apache.config, directives=self._directives(apache.config.directives))
        scans = facts.access_scans
        if not isinstance(scans, Unknown):
            scans = tuple(replace(scan, files=tuple(map(self._file, scan.files))) for scan in scans)
        apache = replace(apache, config=config, layout=_layout(apache.layout))
        self.facts = replace(facts, apache=apache, access_scans=scans)

    def message(self, text: str) -> str:
        """Text that tuner wrote, which may quote a line."""

        def quoted(found: re.Match[str]) -> str:
            return found[0] if found[2] in self._kept else f"{found[1]}{REDACTED}{found[1]}"

        def word(found: re.Match[str]) -> str:
            lost = found[0] in self._dropped and found[0] not in self._kept
            return REDACTED if lost and _could_be_secret(found[0]) else found[0]

        text = _QUOTED.sub(quoted, without_credentials(self._without_secrets(text)))
        return _MESSAGE_WORD.sub(word, _ODD_TAG.sub(rf"\1{REDACTED}", text))

    def _without_secrets(self, text: str) -> str:
        return self._secrets.sub(REDACTED, text) if self._secrets else text

    def _file(self, file: AccessFile) -> AccessFile:
        if isinstance(file.directives, Unknown):
            return file
        return replace(file, directives=self._directives(file.directives))

    def _directives(self, directives: Iterable[Directive]) -> tuple[Directive, ...]:
        return tuple(map(self._directive, directives))

    def _directive(self, directive: Directive) -> Directive:
        name, args, file, line, first_line, last_line, order, children, via, doubt = directive
        kept = kept_arguments(name, args)
        if kept[:1] == (PIPE,):  # Each distinct command costs a descriptor, so they stay distinct.
            kept = (self._pipes.setdefault(args[0], f"{PIPE}-{len(self._pipes) + 1}"), *kept[1:])
        if self._secrets:
            kept = tuple(map(self._without_secrets, kept))
        self._kept.update(kept)
        if kept != args:
            self._dropped.update(args)
        if not _DIRECTIVE_NAME.fullmatch(name):
            name = REDACTED
        children = children and self._directives(children)
        doubt = doubt and self.message(doubt)
        return Directive(name, kept, file, line, first_line, last_line, order, children, via, doubt)


def _could_be_secret(word: str) -> bool:
    return len(word) >= _SHORTEST_SECRET and not word.isalpha() and word[0] not in "/$"


def _secret_definitions(facts: Facts) -> Iterable[str]:
    for found in facts.servers.find("define"):
        name, value = (*found.directive.args, "", "")[:2]
        if _SECRET_VARIABLE.search(name) and len(value) >= _SHORTEST_SECRET and value[0] != "/":
            yield value


def _error_texts(facts: Facts) -> Iterable[str]:
    texts = (found.directive.text for found in facts.servers.find("error"))
    return (text for text in texts if len(text) >= _SHORTEST_SECRET)


def _layout(layout: Layout) -> Layout:
    return replace(
        layout,
        test_command=_command(layout.test_command),
        reload_command=_command(layout.reload_command),
        stop_command=_command(layout.stop_command),
        start_command=_command(layout.start_command),
    )


def _command(words: tuple[str, ...]) -> tuple[str, ...]:
    """httpd's -C and -c take directives."""

    def directive(text: str) -> str:
        name, *args = text.split() or [""]
        if name.lower() in ("include", "includeoptional"):
            return text
        kept = kept_arguments(name.lower(), tuple(arg.strip("\"'") for arg in args))
        return text if list(kept) == args else " ".join((name, *(kept or [REDACTED])))

    return tuple(
        directive(word) if before in ("-C", "-c") else word
        for before, word in zip(("", *words), words)
    )
