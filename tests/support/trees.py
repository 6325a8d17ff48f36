"""Directory trees for tests."""

from pathlib import Path


class Link(str):
    """The target of a symbolic link, as a value in `write_tree`."""


def write_tree(root, files):
    """Write `{absolute path inside the root: text, bytes or Link}` and return the root."""
    for name, content in files.items():
        path = Path(root, name.lstrip("/"))
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, Link):
            path.symlink_to(content)
        else:
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(root)
