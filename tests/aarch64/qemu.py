"""The build for Arm, and how to run it."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ARM_BUILD = ROOT / "build/aarch64"
QEMU = ("qemu-aarch64", "-L", "/usr/aarch64-linux-gnu")
"""$QEMU_CPU chooses the CPU, which is the newest by default."""
