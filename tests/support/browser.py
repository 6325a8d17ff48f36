"""Looks at a page in a real Chromium, where there is one."""

import html
import json
import os
import re
import shutil
import subprocess

import pytest

_FRAME = """<iframe src="{name}" width="{width}" onload='
const page = this.contentDocument;
document.body.textContent = JSON.stringify({{
  tags: [...new Set([...page.querySelectorAll("*")].map(each => each.localName))],
  text: page.body.innerText,
  overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  background: getComputedStyle(page.body).backgroundColor,
}})'></iframe>"""


def chromium(page, *flags):
    program = shutil.which("chromium")
    if program is None:
        pytest.skip("chromium is not installed")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    command = [
        *(program, "--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)),
        *(["--no-sandbox"] if os.geteuid() == 0 else []),
        *(f"--user-data-dir={page.parent / 'browser'}", "--allow-file-access-from-files", *flags),
    ]
    return subprocess.run(
        [*command, page.as_uri()], capture_output=True, text=True, timeout=120, check=True
    ).stdout


def look_at(page, width, *, dark=False):
    """`tags`, `text`, `overflow` in pixels and `background`, at this width."""
    frame = page.with_name("frame.html")
    frame.write_text(_FRAME.format(name=page.name, width=width))
    dom = chromium(frame, "--dump-dom", f"--blink-settings=preferredColorScheme={int(not dark)}")
    return json.loads(html.unescape(re.search(r"<body>(.*)</body>", dom, re.S)[1]))
