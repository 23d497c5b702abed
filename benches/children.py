"""What a child process cost."""

import os
import subprocess
from resource import struct_rusage


def finish(process: subprocess.Popen[bytes]) -> struct_rusage:
    """Waits for the process and returns its own usage. If it failed, the benchmark ends."""
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        raise SystemExit(f"{process.args!r} failed")
    return usage
