"""Regular expressions, addresses and expressions that httpd is sure to accept.

Each test passes a subset of what httpd does, since a mistake in the configuration stops the server.
"""

from __future__ import annotations

import ipaddress
import re

from tuner.httpd.semantics.patterns import regex

_POSIX_CLASS = re.compile(r"(\[(?:[^\]\[\\]|\\.)*)\[:(?:alnum|alpha|digit|lower|space|upper):\]")
# Python takes these and PCRE does not, or only up to a size.
_NOT_PCRE = (
    r"\\[uUN]|\\[4-7][0-7]{2}|\(\?[a-z-]*[auL]|\(\?P?<\w{33}"
    r"|\(\?\(|\{\d*,?\d{4}|\[([.=:])[^\]]*\1\]"
)
_REPEATED_GROUP = re.compile(r"\)\{(\d*),?(\d*)\}")
_MOST_GROUPS = 200  # PCRE nests 250 deep.
_MOST_EXPANDED_CHARACTERS = 8192  # PCRE copies a counted group, and compiles to at most 64 KiB.

_PARTIAL_ADDRESS = re.compile(r"(?:(?:25[0-5]|2[0-4]\d|1?\d?\d)(?:\.|$)){1,3}", re.A)

_VARIABLE = (
    r"%\{(?:HTTP_(?:ACCEPT|COOKIE|FORWARDED|HOST|REFERER|USER_AGENT)|HTTPS|THE_REQUEST"
    r"|REQUEST_(?:METHOD|SCHEME|URI|FILENAME|STATUS)|REMOTE_(?:ADDR|HOST|USER)|QUERY_STRING"
    r"|SERVER_(?:NAME|PORT|PROTOCOL)|DOCUMENT_(?:ROOT|URI)|SCRIPT_FILENAME|PATH_INFO|CONTENT_TYPE"
    r"|(?i:http|req|resp|env|reqenv):[\w-]+)\}"
)
# _TEXT and _TEST are slow to compile and seldom needed, so that waits for their first use.
_TEXT = rf"(?a)(?:{_VARIABLE}|%(?!\{{)|[^%\\])*"
_STRING = rf"'(?:{_VARIABLE}|[^%\\'])*'"
# No function or operator that reads a file: httpd denies those to a per-directory file.
_WORD = (
    rf"(?:{_VARIABLE}|{_STRING}|\d{{1,9}}"
    rf"|(?:req|http|resp|env|reqenv|osenv|tolower|toupper)\((?:{_VARIABLE}|{_STRING})\))"
)
_TEST = (
    rf"(?a)true\b|false\b|-[nzT] +{_WORD}|-R +'(?P<network>[^']*)'"
    rf"|{_WORD} *[=!]~ *(?:/(?P<slashed>[^/]+)/|m#(?P<hashed>[^#]+)#)i?"
    rf"|{_WORD} *(?:==|!=|<=?|>=?| -(?:eq|ne|lt|le|gt|ge|strmatch|strcmatch|fnmatch) ) *{_WORD}"
)
_MOST_TESTS = 50  # httpd's parser has a bounded stack.


def is_regex(pattern: str) -> bool:
    bare, count = pattern.replace("\\\\", "__").replace("\\[", "_"), 1
    while count:
        bare, count = _POSIX_CLASS.subn(r"\1_", bare)
    size = len(pattern)
    for low, high in _REPEATED_GROUP.findall(bare):
        size *= max(int(low[:9] or 1), int(high[:9] or 1), 1)
    return (
        size <= _MOST_EXPANDED_CHARACTERS
        and pattern.count("(") <= _MOST_GROUPS
        and not re.search(_NOT_PCRE, bare)
        and regex(pattern.encode("utf-8", "surrogateescape").decode("latin-1")) is not None
    )


def is_network(text: str) -> bool:
    if _PARTIAL_ADDRESS.fullmatch(text):
        return True
    try:
        network = ipaddress.ip_network(text, strict=False)
    except ValueError:
        return False
    mapped = network.version == 6 and ("." in text or "::ffff:" in text.lower())
    return network.prefixlen > 0 and not mapped and "%" not in text


def is_text(text: str) -> bool:
    """An argument in which httpd fills in `%{VARIABLE}`."""
    return bool(re.fullmatch(_TEXT, text))


def is_condition(text: str) -> bool:
    """Plain comparisons, joined by `&&`, `||`, `!` and parentheses."""
    tests = list(re.finditer(_TEST, text))
    for test in tests:
        pattern = test["slashed"] or test["hashed"]
        if pattern and not is_regex(pattern):
            return False
        if test["network"] is not None and not is_network(test["network"]):
            return False
    shape = re.sub(_TEST, "\0", text)
    if len(tests) > _MOST_TESTS or shape.count("(") + shape.count("!") > _MOST_TESTS:
        return False
    count = 1
    while count:
        shape, count = re.subn(r"! *\0|\( *\0 *\)|\0 *(?:&&|\|\|) *\0", "\0", shape)
    return shape.strip() == "\0"
