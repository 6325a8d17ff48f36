"""Takes the secrets out of the facts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from dataclasses import replace

from tuner.formats.snapshot.allowlist import (
    PIPE,
    REDACTED,
    Args,
    kept_arguments,
    without_credentials,
)
from tuner.model.apache import SHORTEST_SECRET, is_secret
from tuner.model.config import Directive
from tuner.model.evidence import Evidence
from tuner.model.facts import Facts
from tuner.model.htaccess import AccessFile
from tuner.model.layout import Layout
from tuner.model.php import VALUE_DIRECTIVES
from tuner.model.unknown import Unknown, known

# A line of a key or password file that was included by mistake has the secret as its name.
_DIRECTIVE_NAME = re.compile(r"[a-z][a-z0-9_]{0,47}")
_QUOTED = re.compile(r"""(?<!\w)(['"])((?:\\.|(?!\1)[^\\])*)\1""")
_MESSAGE_WORD = re.compile(r"[^\s,;()<>]*[^\s,;()<>:.]")
_ODD_TAG = re.compile(r"(</?)[A-Za-z]*[^A-Za-z\s>/][^\s>]*")
# The directives whose kept arguments are URLs, and those where only the first one is.
_WITH_URLS = re.compile(
    r"location(match)?|proxy(pass\w*|match|set)?|balancermember|(set|add)handler|rewriterule"
    r"|redirect(match)?|cache(en|dis)able|fallbackresource"
)
_WITH_ONE_URL = re.compile(r"(script|wsgiscript)?alias(match)?")
# Sockets and hosts are passed over: rules tell backends apart by them.
_LONG_WORD = re.compile(r"unix:[^|]*|://[^/]*|([\w:+=~-]{16,})", re.A)
_RANDOM = re.compile(
    r"""[\da-fA-F]{8}-[\da-fA-F]{4}- | \d{12} | (?=[A-Za-z\d]{16})[A-Za-z]*\d+[A-Za-z]
      | [A-Za-z\d]{24} | \d{6}: | (?:[A-Za-z]+\d+){3}
      | ^(?=.*[a-z][A-Z])(?=.*[A-Z]{2})(?=.*\d)""",
    re.X,
)
_LONGEST_WORD = 256  # Past this it is no name, and is masked unexamined.


class Redactor:
    """Redacts the directives first, and from what they lost learns what messages must lose."""

    def __init__(self, facts: Facts) -> None:
        self._kept: set[str] = set()
        self._dropped: set[str] = set()
        self._pipes: dict[str, str] = {}
        self._tokens: dict[str, str] = {}
        self._names: set[str] = set()  # Of the configuration's directives.
        # Such a value is expanded into arguments that are kept, or printed in a message.
        secrets = {*_secret_definitions(facts), *_error_texts(facts), *facts.apache.secrets}
        longest_first = sorted(filter(None, secrets), key=len, reverse=True)
        self._secrets = re.compile("|".join(map(re.escape, longest_first))) if secrets else None
        apache = facts.apache
        config = replace(apache.config, directives=self._directives(apache.config.directives))
        points = (replace(x, pattern=self._without_secrets(x.pattern)) for x in config.includes)
        config = replace(config, includes=tuple(points))
        content = known(facts.content)
        standard = known(content.standard_access_names) if content else None
        self._access_names = (
            None if standard is None else {*standard, *self._names, *VALUE_DIRECTIVES}
        )
        scans = facts.access_scans
        if not isinstance(scans, Unknown):
            scans = tuple(replace(scan, files=tuple(map(self._file, scan.files))) for scan in scans)
        apache = replace(
            apache, config=config, layout=_layout(apache.layout, self._masked), secrets=()
        )
        evidence = _without_addresses(facts.evidence)
        self.facts = replace(facts, apache=apache, access_scans=scans, evidence=evidence)

    def message(self, text: str) -> str:
        """Text that tuner wrote, which may quote a line."""

        def quoted(found: re.Match[str]) -> str:
            return found[0] if found[2] in self._kept else f"{found[1]}{REDACTED}{found[1]}"

        def word(found: re.Match[str]) -> str:
            lost = found[0] in self._dropped and found[0] not in self._kept
            return REDACTED if lost and _could_be_secret(found[0]) else found[0]

        text = _QUOTED.sub(quoted, without_credentials(self._without_secrets(text)))
        text = _LONG_WORD.sub(lambda found: self._tokens.get(found[0], found[0]), text)
        return _MESSAGE_WORD.sub(word, _ODD_TAG.sub(rf"\1{REDACTED}", text))

    def _without_secrets(self, text: str) -> str:
        return self._secrets.sub(REDACTED, text) if self._secrets else text

    def _without_tokens(self, url: str) -> str:
        """Each token gets a number, so that different URLs stay different."""

        def mask(found: re.Match[str]) -> str:
            word = found[1]
            if not word or not (len(word) > _LONGEST_WORD or _RANDOM.search(word)):
                return found[0]
            return self._tokens.setdefault(word, f"{REDACTED}-{len(self._tokens) + 1}")

        return _LONG_WORD.sub(mask, url)

    def _masked(self, name: str, args: Args) -> Args:
        kept = kept_arguments(name, args)
        if self._secrets:
            kept = tuple(map(self._without_secrets, kept))
        if _WITH_URLS.fullmatch(name):
            return tuple(x if _is_parameter(x) else self._without_tokens(x) for x in kept)
        if _WITH_ONE_URL.fullmatch(name) and len(kept) > 1:
            return (self._without_tokens(kept[0]), *kept[1:])
        return kept

    def _without_stray_words(self, lines: tuple[Directive, ...]) -> tuple[Directive, ...]:
        """Nothing checks a file that httpd does not read, so any word can begin a line."""
        names = self._access_names
        return tuple(
            line._replace(
                name=line.name if names is None or line.name in names else REDACTED,
                children=line.children and self._without_stray_words(line.children),
            )
            for line in lines
        )

    def _file(self, file: AccessFile) -> AccessFile:
        if isinstance(file.directives, Unknown):
            return file
        return replace(
            file, directives=self._directives(self._without_stray_words(file.directives))
        )

    def _directives(self, directives: Iterable[Directive]) -> tuple[Directive, ...]:
        return tuple(map(self._directive, directives))

    def _directive(self, directive: Directive) -> Directive:
        name, args, file, line, first_line, last_line, order, children, via, doubt = directive
        self._names.add(name)
        kept = self._masked(name, args)
        if kept[:1] == (PIPE,):  # Each distinct command costs a descriptor, so they stay distinct.
            kept = (self._pipes.setdefault(args[0], f"{PIPE}-{len(self._pipes) + 1}"), *kept[1:])
        self._kept.update(kept)
        if kept != args:
            self._dropped.update(args)
        if not _DIRECTIVE_NAME.fullmatch(name):
            name = REDACTED
        children = children and self._directives(children)
        doubt = doubt and self.message(doubt)
        return Directive(name, kept, file, line, first_line, last_line, order, children, via, doubt)


def _without_addresses(evidence: Evidence) -> Evidence:
    if evidence.logs is None:
        return evidence
    incidents = tuple(
        replace(x, senders=tuple(replace(sender, addresses=()) for sender in x.senders))
        for x in evidence.logs.incidents
    )
    return replace(evidence, logs=replace(evidence.logs, incidents=incidents))


def _is_parameter(arg: str) -> bool:
    return bool(re.match(r"\w+=", arg))


def _could_be_secret(word: str) -> bool:
    return len(word) >= SHORTEST_SECRET and not word.isalpha() and word[0] not in "/$"


def _secret_definitions(facts: Facts) -> Iterable[str]:
    for found in facts.servers.find("define"):
        name, value = (*found.directive.args, "", "")[:2]
        if is_secret(name, value):
            yield value


def _error_texts(facts: Facts) -> Iterable[str]:
    texts = (found.directive.text for found in facts.servers.find("error"))
    return (text for text in texts if len(text) >= SHORTEST_SECRET)


def _layout(layout: Layout, mask: Callable[[str, Args], Args]) -> Layout:
    return replace(
        layout,
        test_command=_command(layout.test_command, mask),
        reload_command=_command(layout.reload_command, mask),
        stop_command=_command(layout.stop_command, mask),
        start_command=_command(layout.start_command, mask),
    )


def _command(words: tuple[str, ...], mask: Callable[[str, Args], Args]) -> tuple[str, ...]:
    """httpd's -C and -c take directives."""

    def directive(text: str) -> str:
        name, *args = text.split() or [""]
        if name.lower() in ("include", "includeoptional"):
            return text
        kept = mask(name.lower(), tuple(arg.strip("\"'") for arg in args))
        return text if list(kept) == args else " ".join((name, *(kept or [REDACTED])))

    return tuple(
        directive(word) if before in ("-C", "-c") else word
        for before, word in zip(("", *words), words)
    )
