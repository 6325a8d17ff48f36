"""Write tuner/httpd/semantics/signatures.py, by giving the installed Apache wrong arguments.

Usage: python -m tests.httpd.signature_table MANUAL/mod > tuner/httpd/semantics/signatures.py
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from tests.httpd.standard_table import MODULES
from tuner.httpd.semantics.standard import DIRECTIVES

_NEEDS = {
    "proxy_": "proxy",
    "lbmethod_": "proxy",
    "dav_": "dav",
    "cache_": "cache",
    "session_": "session",
    "authnz_ldap": "ldap",
    "authz_dbd": "dbd",
}
_SAYS = (
    r"(?i)^{} (?:(?:takes|requires) ((?:no|one|two|three|1-2|at least two)[a-z ,]*? arguments?)\b"
    r"|must be (On or Off)$)"
)


def configtest(modules, text, *more, apache2="apache2"):
    """What `apache2 -t` makes of this text, with these modules and those that they need."""
    needed = [x for name in modules for start, x in _NEEDS.items() if name.startswith(start)]
    mpm = [] if any(name.startswith("mpm_") for name in modules) else ["mpm_event"]
    with tempfile.NamedTemporaryFile("w") as config:
        for name in dict.fromkeys((*mpm, *needed, *modules)):
            if (MODULES / f"mod_{name}.so").exists():
                print(f"LoadModule {name}_module {MODULES}/mod_{name}.so", file=config)
        print(f"ServerName a\nErrorLog /dev/null\n{text}", file=config, flush=True)
        command = [apache2, "-d", tempfile.gettempdir(), "-f", config.name, *(more or ["-t"])]
        return subprocess.run(command, capture_output=True, text=True, check=False)


def signature(module, name):
    for words in ("a b c d e", "a"):
        for text in (f"{name} {words}", f"<Directory />\n{name} {words}\n</Directory>"):
            said = configtest([module], text).stderr
            if found := re.search(_SAYS.format(re.escape(name)), said, re.M):
                return found[1] or found[2]
            if "not allowed" not in said:
                break
    return ""


def installed_signatures():
    kinds = {}
    for identifier, names in DIRECTIVES.items():
        module = identifier.removesuffix("_module")
        listing = configtest([module], "", "-L").stdout if names else ""
        for name in re.findall(r"^(\S+) \(\w+\.c\)$", listing, re.M):
            if name.lower() in names.split():
                kind = "" if name[0] == "<" else signature(module, name)
                kinds[name] = kind if kinds.get(name, kind) == kind else ""
    return kinds


def _text(names):
    rows = textwrap.wrap(" ".join(sorted(names)), 88)
    return "(\n" + "\n".join([*(f'"{row} "' for row in rows[:-1]), f'"{rows[-1]}"']) + "\n)"


def main(manual):
    kinds = installed_signatures()
    print('"""What httpd\'s own directives take. Written by tests/httpd/signature_table.py."""')
    version = re.search(r"Apache/(\d+)\.(\d+)\.(\d+)", configtest([], "", "-v").stdout)
    print(f"\nVERSION = ({', '.join(version.groups())})")
    print('\n# In httpd\'s words. Those under "" check their arguments themselves.\nTAKE = {')
    for kind in sorted(set(kinds.values())):
        print(f'"{kind}": {_text(name for name in kinds if kinds[name] == kind)},')
    pages = " ".join(page.read_text(errors="replace") for page in Path(manual).glob("*.html"))
    documented = re.findall(r'class="directive-section"><h2[^\n]*?id="(\w+)"', pages)
    standard = {name.lstrip("<") for names in DIRECTIVES.values() for name in names.split()}
    print("}\n\n# In the manual, but only in builds with other options or for other systems.")
    print("OF_OTHER_BUILDS =", _text({name.lower() for name in documented} - standard))


if __name__ == "__main__":
    main(sys.argv[1])
