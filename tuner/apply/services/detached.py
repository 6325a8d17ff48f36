"""Runs what must not stop halfway in a process of its own."""

from __future__ import annotations

import os
import pickle
import signal
from collections.abc import Callable
from typing import TypeVar, cast

from tuner.apply.model import ApplyError

T = TypeVar("T")

_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def detached(pending: Callable[[], T]) -> T:
    """It goes on if tuner is suspended or killed, and keeps the journal's lock until it ends.

    Ctrl-C takes effect afterwards, unless the work failed: then its error says more.
    """
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING)
    failed = False
    try:
        failed, outcome = _in_a_fork(pending, mask)
    finally:
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        except KeyboardInterrupt:
            if not failed:
                raise
    if failed:
        raise cast(Exception, outcome)
    return cast(T, outcome)


def _in_a_fork(pending: Callable[[], object], mask: set[int]) -> tuple[bool, object]:
    reading, writing = os.pipe()
    with open(reading, "rb") as answers, open(writing, "wb") as answer:
        if not (pid := os.fork()):
            try:
                os.setsid()  # Out of the terminal's reach.
                for number in _ENDING:  # Not SIG_IGN, which a server would inherit.
                    signal.signal(number, lambda *_: None)
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)
                answers.close()
                pickle.dump(_outcome_of(pending), answer)
                answer.flush()
            finally:
                os._exit(0)
        answer.close()
        data = answers.read()
    os.waitpid(pid, 0)
    if not data:
        return True, ApplyError("the process that took this step was killed")
    return cast(tuple[bool, object], pickle.loads(data))


def _outcome_of(pending: Callable[[], object]) -> tuple[bool, object]:
    try:
        return False, pending()
    except Exception as error:
        return True, error
