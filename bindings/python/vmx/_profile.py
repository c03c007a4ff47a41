"""A session's profile, as the trace that onnxruntime writes."""

import os
import threading
import time
from pathlib import Path
from typing import Any

from vmx import _native

MOST_EVENTS = 1_000_000


class Profile:
    def __init__(self, prefix: str) -> None:
        self.start_ns = time.time_ns()
        stamp = time.strftime("%Y-%m-%d_%H-%M-%S") + f"_{self.start_ns // 10**6 % 1000:03}"
        self._name = f"{prefix}_{stamp}.json"
        self._events: list[dict[str, Any]] = []

    def add_run(self, start_ns: int, launches: "list[_native.Launch]", provider: str) -> None:
        if len(self._events) >= MOST_EVENTS:
            return
        start = (start_ns - self.start_ns) / 1e3
        for kernel, nodes, offset, seconds in sorted(launches, key=lambda launch: launch[2]):
            details = {"op_name": kernel.rpartition("_")[0] or kernel, "provider": provider, "nodes": nodes}
            self._add(
                "Node", f"{nodes[0] if nodes else kernel}_kernel_time", start + offset * 1e6, seconds * 1e6, details
            )
        self._add("Session", "model_run", start, (time.time_ns() - start_ns) / 1e3, {})

    def write(self) -> str:
        import json  # here, since it would add milliseconds to every import of vmx

        Path(self._name).write_text(json.dumps(self._events))
        return self._name

    def _add(self, category: str, name: str, start: float, length: float, details: dict[str, Any]) -> None:
        thread = {"pid": os.getpid(), "tid": threading.get_native_id()}
        self._events.append(
            {
                "cat": category,
                **thread,
                "dur": round(length),
                "ts": round(start),
                "ph": "X",
                "name": name,
                "args": details,
            }
        )
