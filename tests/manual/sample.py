"""The report that the README shows. `python -m tests.manual.sample` writes it there afresh.

sample.json is a snapshot of Debian's stock prefork and mod_php in a cgroup of 512 MiB, after the
page of benchmarks/memory_limit.py had 150 clients. Its cgroup and kernel have plainer names.
"""

import re
import subprocess
import sys

from tests.manual.pages import CHECKOUT, blocks, text

README = CHECKOUT / "README.md"


def report():
    """Up to the end of the first finding."""
    command = [sys.executable, "-m", "tuner", "recommend", "--snapshot", "tests/manual/sample.json"]
    whole = subprocess.check_output(command, cwd=CHECKOUT, encoding="utf-8")
    return re.match(r".*?^CRITICAL.*?\n\n", whole, re.M | re.S)[0] + "...\n"


def shown():
    return blocks(README, "text")[0]


if __name__ == "__main__":
    README.write_text(text(README).replace(shown(), report()), "utf-8")
