"""Write tuner/httpd/semantics/standard.py from the installed Apache and its manual.

Usage: python -m tests.httpd.standard_table MANUAL/mod > tuner/httpd/semantics/standard.py
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

MODULES = Path("/usr/lib/apache2/modules")
MPMS = ("prefork", "worker", "event")
FIRST_WITH_IFDIRECTIVE = 34
_IDENTIFIERS = {"http_core": "http", "util_ldap": "ldap", **{m: f"mpm_{m}" for m in MPMS}}
# A module must follow those whose symbols it uses.
_FIRST = ("mod_proxy", "mod_dav", "mod_cache", "mod_session", "mod_ldap", "mod_dbd", "mod_xml2enc")


def installed_directives(apache2="apache2"):
    """{identifier: directive names}, from `apache2 -L` with every module loaded."""
    stems = sorted(path.stem for path in MODULES.glob("mod_*.so") if "mpm_" not in path.stem)
    stems.sort(key=lambda stem: stem not in _FIRST)
    table = {f"{stem[4:]}_module": set() for stem in stems}
    for mpm in MPMS:
        with tempfile.NamedTemporaryFile("w") as config:
            for stem in (f"mod_mpm_{mpm}", *stems):
                print(f"LoadModule {stem[4:]}_module {MODULES}/{stem}.so", file=config, flush=True)
            command = [apache2, "-d", tempfile.gettempdir(), "-f", config.name, "-L"]
            command += ["-c", "ErrorLog /dev/null"]
            listing = subprocess.run(command, capture_output=True, text=True, check=False).stdout
        for name, source in re.findall(r"^(\S+) \((\w+)\.c\)$", listing, re.M):
            short = _IDENTIFIERS.get(source, source.removeprefix("mod_"))
            table.setdefault(f"{short}_module", set()).add(name.lower())
    return table


def revisions(manual):
    """The last patch level that each directive's compatibility note names."""
    found = {}
    for page in Path(manual).glob("*.html.en"):
        for part in page.read_text(errors="replace").split('class="directive-section"')[1:]:
            name = re.search(r'id="(\w+)"', part)[1].lower()
            note = re.search(r"Compatibility:</a></th><td>(.*?)</td>", part, re.S)
            patch = max(map(int, re.findall(r"2\.4\.(\d+)", note[1] if note else "")), default=0)
            if patch > FIRST_WITH_IFDIRECTIVE:
                found["<" * ("&lt;" in part.partition("</h2>")[0]) + name] = patch
    return found


def main(manual):
    print('"""The directives of httpd\'s own modules. Written by tests/httpd/standard_table.py."""')
    print("\nDIRECTIVES = {")
    for identifier, names in sorted(installed_directives().items()):
        rows = textwrap.wrap(" ".join(sorted(names)), 88) or [""]
        print(
            f'"{identifier}": (', *(f'"{row} "' for row in rows[:-1]), f'"{rows[-1]}"),', sep="\n"
        )
    print("}\n\n# Before this patch level of 2.4, the directive may not exist.\nREVISED_IN = {")
    for name, patch in sorted(revisions(manual).items()):
        print(f'"{name}": {patch},')
    print("}")


if __name__ == "__main__":
    main(sys.argv[1])
