"""Steady clients that count what they were answered."""

import threading
from collections import Counter
from contextlib import contextmanager
from http.client import HTTPException


@contextmanager
def load(box, *paths, is_whole=lambda path, body: path == "/" or body == b"done"):
    """One client for each path. Counts (status, whether the body is whole), and errors."""
    answers, stop, counting = Counter(), threading.Event(), threading.Lock()

    def client(path):
        while not stop.wait(0.01):
            try:
                response = box.get(path)
                answer = response.status, is_whole(path, response.body)
            except (OSError, HTTPException) as error:
                answer = repr(error)
            with counting:
                answers[answer] += 1

    clients = [threading.Thread(target=client, args=(path,)) for path in paths]
    for each in clients:
        each.start()
    try:
        yield answers
    finally:
        stop.set()
        for each in clients:
            each.join()
