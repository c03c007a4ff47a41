"""The x86-64 levels."""

from pathlib import Path

import pytest

FEATURES = {"x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}
LEVELS = list(FEATURES)


def cap_level(level, monkeypatch):
    """Skips a level that this CPU lacks, where the cap would only repeat a lower one."""
    if FEATURES[level] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this CPU does not run {level}")
    monkeypatch.setenv("VMX_CPU_LEVEL", level)
