"""How many cores this process may use."""

import os


def usable_cores() -> int:
    """Fewer than the machine has, under `taskset` or a systemd unit's `CPUAffinity`."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
