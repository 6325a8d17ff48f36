"""What a report on copied files must add: how little that shows, and what would show more."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from tuner.httpd.semantics.patterns import has_wildcard
from tuner.model.advice import Advice
from tuner.model.apache import State
from tuner.model.facts import PACKAGE, Facts
from tuner.model.setting import Origin
from tuner.model.unknown import Unknown, known
from tuner.pools.apache import SIZED_MPMS, may_hide_php, pool_groups

_OF_THE_HOST = ("(run tuner on the host)", "(name the file: `tuner logs FILE`)")
# What the rules that a copy often stops are about, in the order of their weight.
_TOPICS = {
    "Apache's workers": (
        *("mpm-sizing", "mpm-clamped", "memory-exhausted", "scoreboard-room", "child-churn"),
        *("task-limit", "open-files", "listen-backlog", "event-connections"),
    ),
    "the choice of MPM": ("mpm-choice",),
    "PHP-FPM's pools": ("fpm-sizing", "fpm-mode", "fpm-backlog", "fpm-connection-reuse"),
    "PHP's settings": ("opcache", "php-memory-limit", "php-thread-safety", "xdebug"),
    "the application's processes": (
        *("wsgi-sizing", "fcgid-sizing", "passenger-sizing", "process-managers"),
    ),
    "keep-alive": ("keepalive", "keepalive-requests"),
    "timeouts": (
        *("slow-clients", "request-timeout", "proxy-timeout", "stream-timeout"),
        "balancer-timeout",
    ),
    "proxying": ("proxy-pool", "backend-sizing", "backend-queue", "balancer-method"),
    "TLS": ("tls-session-cache", "tls-session-timeout", "ocsp-stapling"),
    "HTTP/2": ("http2", "http2-window"),
    "nginx": ("nginx-http2", "nginx-keepalive", "nginx-workers"),
    "compression": ("compression", "compressed-types", "compression-level"),
    "browser caching": ("expiry-headers",),
    ".htaccess files": ("allow-override",),
    "other modules": ("other-modules",),
    "ModSecurity": ("modsecurity-cost", "modsecurity-store"),
    "misspelt directives": ("config-error",),
}


def is_partly_checked(advice: Advice) -> bool:
    """Whether rules went unchecked on a copy, which shows only what its lines say."""
    apache = advice.facts.apache
    is_blind = bool(apache.config.incomplete) or advice.diagnosis is None
    is_copy = apache.state is State.COPIED
    return is_copy and is_blind and bool(advice.plan.unchecked) and not advice.options.only


def is_of_the_base(origin: Origin, facts: Facts) -> bool:
    return bool(facts.checkout) and facts.managed.get(origin.file) == PACKAGE


def base_image_notice(facts: Facts) -> Iterator[str]:
    """What is assumed of the files that a repository lacks, or why nothing is."""
    base, config = facts.checkout and facts.checkout.base, facts.apache.config
    if base and base.unfollowed and config.incomplete:
        yield (
            f"tuner cannot follow what {facts.place(base.unfollowed)} does to Apache's files, so it"
            " assumes nothing of the base image."
        )
    elif base and any(is_of_the_base(Origin(path, 1), facts) for path in config.files):
        yield (
            "Files that are not here are taken to be the base image's own"
            f" ({facts.place(base.origin)})."
        )


def limited_verdict(advice: Advice) -> str:
    """In place of "nothing to change"."""
    if advice.facts.apache.config.incomplete:
        return "Only partly checked: no pressing fault in the files that are here."
    return (
        "Only partly checked: no pressing fault, but files alone cannot show whether the server"
        " copes with its traffic."
    )


def needs_the_host(reason: str) -> bool:
    """That copied files have no kernel, logs or packages is no news."""
    return reason.endswith(_OF_THE_HOST)


def in_plain_words(advice: Advice, rules: dict[str, list[str]]) -> Iterator[str]:
    """What went unchecked, from the rules by their reasons.

    What an option would mend has its own hint.
    """
    note, memory = advice.facts.apache.config.incomplete, advice.capacity.memory_bytes
    by_reason: dict[str, list[str]] = {}
    for reason, names in rules.items():
        if reason == str(memory) and note and not _can_be_sized(advice):
            reason = note
        if reason != str(memory) and not needs_the_host(reason):
            by_reason.setdefault(reason, []).extend(names)
    if not isinstance(advice.facts.servers.main.setting("MaxRequestWorkers").number, Unknown):
        # The workers are known, and these rules lack only some detail.
        workers = next(iter(_TOPICS.values()))
        by_reason[note] = [x for x in by_reason.get(note, ()) if x not in workers]
    for reason, names in by_reason.items():
        if names:
            yield f"{_topics(names)}: {reason.removesuffix(' (give --mpm)')}"


def _topics(rules: Iterable[str]) -> str:
    left = dict.fromkeys(rules)
    topics = [topic for topic, own in _TOPICS.items() if any(x in left for x in own)]
    topics += (x for x in left if not any(x in own for own in _TOPICS.values()))
    text = ", ".join(topics)
    return text[0].upper() + text[1:] if topics[0] in _TOPICS and topics[0] != "nginx" else text


def what_to_give(advice: Advice) -> Iterator[str]:
    """The options that would let more rules run on these very files."""
    if not is_partly_checked(advice):
        return
    config = advice.facts.apache.config
    wanted = []
    if isinstance(config.mpm, Unknown) and config.mpm.remedy:
        wanted.append(("the MPM that `apachectl -V` shows", "--mpm event"))
    if isinstance(advice.capacity.memory_bytes, Unknown) and _can_be_sized(advice):
        wanted.append(("the server's size", "--memory 2G --cpus 2"))
    if wanted:
        what, options = zip(*wanted)
        yield f"To size the workers, give {' and '.join(what)}, as in {' '.join(options)}."
    gaps = [x for x in config.gaps if x.is_absent]
    if advice.facts.checkout and len(gaps) == 1 and (path := _one_file(advice, gaps[0].lacks)):
        yield (  # Not with --root, which refuses --map.
            f"Give the missing file with --config {advice.facts.checkout.name(config.main_file)}"
            f" --map {path}=FILE, or =/dev/null if it tunes nothing."
        )
    elif gaps and advice.facts.checkout and advice.facts.checkout.base:
        yield "Copy the configuration out of the built image (`docker cp`), for --root."
    elif gaps:
        yield "Copy the whole configuration, with its paths, and give that to --root."


def _one_file(advice: Advice, text: str) -> str:
    is_plain = text.endswith(".conf") and not has_wildcard(text) and "${" not in text
    return advice.facts.servers.path(text) if is_plain else ""


def _can_be_sized(advice: Advice) -> bool:
    """Whether the size of memory is all that some pool lacks, but for the name of the MPM."""
    facts, mpm = advice.facts, advice.facts.apache.config.mpm
    if known(mpm) not in (None, *SIZED_MPMS) or may_hide_php(facts):
        return False
    if isinstance(mpm, Unknown) and mpm.remedy:
        return True
    return any(known(group.pools) for group in pool_groups(facts, advice.profile))
