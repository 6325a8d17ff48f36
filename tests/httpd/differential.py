"""Compare tuner's reading of random configuration trees with the real httpd's.

Usage: python -m tests.httpd.differential --trees 5000 --seed 1
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

from tests.httpd.generator import generate
from tests.support.programs import find
from tuner.host.base import decode
from tuner.host.live import LiveHost
from tuner.httpd.semantics.tunables import key_of
from tuner.httpd.semantics.virtual_hosts import VirtualHosts
from tuner.httpd.syntax.invocation import Invocation
from tuner.httpd.syntax.reader import read_config
from tuner.httpd.syntax.words import first_word, split_words
from tuner.model.errors import InputError
from tuner.model.unknown import Unknown

# httpd drops these from its tree once they have acted.
_NOT_DUMPED = ("loadmodule", "define", "undefine", "serverroot")
_CLAMP_WARNING = re.compile(
    r"^(AH\d+): WARNING: .*?(?:de|in)creasing(?: \w+)? to (?:nearest multiple )?(\d+)", re.M
)


def run(apache2, *args, env=None):
    done = subprocess.run([apache2, *args], capture_output=True, env=env, timeout=60, check=False)
    return done.returncode, decode(done.stdout), decode(done.stderr)


@cache
def built(apache2):
    """The binary's version and static modules."""
    version = re.search(r"Apache/([\d.]+)", run(apache2, "-v")[1])[1]
    static = re.findall(r"mod_(\w+)\.c", run(apache2, "-l")[1])
    return tuple(map(int, version.split("."))), tuple(f"{name}_module" for name in static)


def dumped(text):
    """(depth, name, arguments, file, line) for each directive that DUMP_CONFIG prints."""
    file = line = None
    for row in text.split("\n"):
        if row.startswith("# In file: "):
            file = row.removeprefix("# In file: ")
        elif found := re.fullmatch(r" *# *(\d+):", row):
            line = int(found[1])
        elif row and not row.lstrip().startswith("</"):
            name, rest = first_word(row)
            args = split_words(rest.rpartition(">")[0] if name.startswith("<") else rest)
            depth = (len(row) - len(row.lstrip(" "))) // 2
            # Within a macro, compare the outermost Use line.
            uses = re.findall(r'used on line (\d+) of "([^"]*)"+$', file)
            place = (uses[0][1], int(uses[0][0])) if uses else (file, line)
            yield depth, key_of(name.lstrip("<")), tuple(args), *place


def acted_on(rows):
    """Macros read before mod_macro is loaded stay in httpd's tree, where nothing runs them."""
    skip_below = None
    for row in rows:
        if skip_below is None or row[0] <= skip_below:
            skip_below = row[0] if row[1] in ("macro", "use", "undefmacro") else None
            if skip_below is None:
                yield row


def flattened(directives, depth=0):
    for each in directives:
        if each.name not in _NOT_DUMPED:
            place = (
                (each.via[0].file, each.via[0].last_line) if each.via else (each.file, each.line)
            )
            yield depth, each.name, each.args, *place
            yield from flattened(each.children or (), depth + 1)


def compare(apache2, case):
    """Return what kind of case it was, and the disagreement if there is one."""
    main = str(case.root / "httpd.conf")
    options = [("-D", case.defines), ("-C", case.before), ("-c", case.after)]
    argv = [part for flag, values in options for value in values for part in (flag, value)]
    status, dump, warnings = run(
        apache2, "-t", "-D", "DUMP_CONFIG", "-d", str(case.root), "-f", main, *argv, env=case.env
    )
    invocation = Invocation(
        main,
        str(case.root),
        *built(apache2),
        defines=tuple(case.defines),
        env=case.env,
        before=tuple(case.before),
        after=tuple(case.after),
        static_complete=True,
    )
    try:
        config = read_config(LiveHost(), invocation)
        refusals = [f"{p.origin}: {p.cause}" for p in config.problems if p.fatal]
    except InputError as error:
        refusals = [str(error)]
    if status or refusals:
        agree = status and refusals
        return "refused", None if agree else f"httpd: {warnings[-400:]!r}\ntuner: {refusals}"
    theirs, ours = list(acted_on(dumped(dump))), list(flattened(config.directives))
    if theirs != ours:
        pairs = zip([*theirs, None], [*ours, None])
        return "accepted", next(f"httpd: {a}\ntuner: {b}" for a, b in pairs if a != b)
    return _compare_clamps(VirtualHosts(config), warnings)


def _compare_clamps(servers, warnings):
    clamps = servers.clamps()
    if isinstance(clamps, Unknown):
        return "accepted, with an undefined number", None if "AH00111" in warnings else str(clamps)
    printed = {code: int(value) for code, value in _CLAMP_WARNING.findall(warnings)}
    coded = [clamp for clamp in clamps if clamp.code]
    final = {clamp.name: clamp for clamp in coded}.values()
    if list(printed) != [c.code for c in coded] or any(
        printed[c.code] != c.effective for c in final
    ):
        return "accepted", f"httpd: {warnings}\ntuner: {coded}"
    return "accepted, with clamping" if coded else "accepted", None


def differential(apache2, trees, seed, keep=None):
    """Return the count of each kind of case, and the disagreements."""
    kinds, disagreements = Counter(), []
    for number in range(trees):
        with tempfile.TemporaryDirectory() as directory:
            root = Path(keep, str(number)) if keep else Path(directory)
            kind, difference = compare(apache2, generate(root, f"{seed}/{number}"))
        kinds[kind] += 1
        if difference:
            disagreements.append(f"tree {number} of seed {seed}:\n{difference}")
    return kinds, disagreements


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--trees", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=lambda text: Path(text).resolve(), metavar="NEW_DIR")
    args = parser.parse_args()
    apache2 = find("apache2") or sys.exit("apache2 is not installed")
    kinds, disagreements = differential(apache2, args.trees, args.seed, args.keep)
    for line in (*disagreements, *(f"{count} {kind}" for kind, count in kinds.most_common())):
        print(line.encode(errors="replace").decode())
    print(f"{len(disagreements)} disagreements in {args.trees} trees")
    return bool(disagreements)


if __name__ == "__main__":
    sys.exit(main())
