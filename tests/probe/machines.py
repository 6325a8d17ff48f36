"""Copied trees, and trees that stand for a running machine."""

from tests.support.trees import write_tree
from tuner.host.base import Process
from tuner.host.root import RootHost


class RunningTree(RootHost):
    """A tree with its own /proc and a list of processes."""

    live = True

    def __init__(self, directory, processes):
        super().__init__(directory)
        self._listed = tuple(processes)

    def processes(self):
        return self._listed


def copied(root, files):
    return RootHost(str(write_tree(root, files)))


def running(root, files, processes=()):
    return RunningTree(str(write_tree(root, files)), processes)


def process(pid, name, *argv, parent_pid=1, rss_bytes=1 << 30, uid=0):
    return Process(pid, parent_pid, name, argv or (name,), uid, float(pid), 1.0, rss_bytes)


def sample(shared, name):
    return (shared / "corpus/samples" / name).read_bytes()
