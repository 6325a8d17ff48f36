"""Ansible's output for tuner: a line of JSON for each host and task, as it ends.

What a host said goes from here to tuner. It is never a variable, so nothing templates it.
"""

import json
import sys

from ansible.plugins.callback import CallbackBase

DOCUMENTATION = """
name: tuner_lines
type: stdout
short_description: One line of JSON for each result
description: [Read by tuner fleet.]
"""


def part(result, name):
    """ansible-core 2.19 made these public."""
    return getattr(result, name if hasattr(result, name) else "_" + name)


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "stdout"
    CALLBACK_NAME = "tuner_lines"

    def emit(self, status, result):
        values = part(result, "result")
        line = {
            "host": part(result, "host").get_name(),
            "task": part(result, "task").name,
            "status": status,
            "message": values.get("msg") or "",
            "stdout": values.get("stdout") or "",
            "stderr": values.get("stderr") or "",
        }
        sys.stdout.write("\ntuner-result " + json.dumps(line, default=str) + "\n")
        sys.stdout.flush()

    def v2_runner_on_ok(self, result):
        self.emit("ok", result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self.emit("failed", result)

    def v2_runner_on_unreachable(self, result):
        self.emit("unreachable", result)
