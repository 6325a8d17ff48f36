"""/etc/fstab, without the credentials and addresses that it may hold."""

from __future__ import annotations

import posixpath
import re

from tuner.model.mounts import FstabEntry
from tuner.model.setting import Origin
from tuner.probe.system.procfs import table_fields
from tuner.probe.textfiles import split_lines, whole_number

REMOTE = "(remote)"

_LOCAL_SOURCE = r"(?s)(?:(?:PART)?(?:UUID|LABEL)|ID)=.*|/(?!/).*|[\w/-]+"
# A quoted value may hold commas, and SMB writes a comma in a password twice.
_OPTION = re.compile(r'(?:"[^"]*"|,,(?=[^,])|[^,])+')
_FLAG = re.compile(r"[\w.-]+", re.A)
# Options whose value is a number or a fixed word. Any other value could be a secret.
_PLAIN_OPTION = (
    r"(?a)(?:ac(?:timeo|(?:reg|dir)(?:min|max))|allocsize|barrier|cache|commit|compress(?:-force)?"
    r"|data|discard|errors|[dfu]mask|[gu]id|jqfmt|logbsize|logbufs|lookupcache|mode|nconnect"
    r"|(?:nfs)?vers|nr_inodes|proto|retrans|[rw]?size|space_cache|stripe|subvol|subvolid|sunit"
    r"|swidth|timeo|(?:usr|grp)jquota|x-systemd\.[a-z-]*timeout)=[\w.:%/@-]*"
)


def parse_fstab(text: str, path: str) -> tuple[FstabEntry, ...]:
    """The entries that mount(8) would accept; like it, skip the lines that are none."""
    entries = []
    for number, line in enumerate(split_lines(text), 1):
        fields = table_fields(line)
        if len(fields) < 3 or fields[0].startswith("#"):
            continue
        if any(whole_number(field) is None for field in fields[4:6]):
            continue
        source, target, kind = fields[:3]
        written = fields[3] if len(fields) > 3 else "defaults"
        options = public_options(written)
        local = re.fullmatch(_LOCAL_SOURCE, source) is not None
        entries.append(
            FstabEntry(
                source=source if local else REMOTE,
                target=posixpath.normpath(re.sub("^/+", "/", target)),
                type=kind,
                options=options,
                origin=Origin(path, number),
                redacted=not local or ",".join(options) != written,
            )
        )
    return tuple(entries)


def public_options(text: str) -> tuple[str, ...]:
    options = _OPTION.findall(text if "pass" in text else re.sub(",+", ",", text))
    return tuple(o for o in options if _FLAG.fullmatch(o) or re.fullmatch(_PLAIN_OPTION, o))
