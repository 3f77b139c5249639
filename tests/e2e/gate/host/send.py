"""usage: send.py CALL PID. Sends SIGTERM with one of the rarer system calls."""

import ctypes
import os
import platform
import signal
import struct
import sys

call, pid = sys.argv[1], int(sys.argv[2])
SI_QUEUE = -1
info = struct.pack("iii116x", signal.SIGTERM, 0, SI_QUEUE)
# The numbers on x86-64 and aarch64, and the arguments.
CALLS: dict[str, tuple[int, int, list[int | bytes]]] = {
    "tkill": (200, 130, [pid, signal.SIGTERM]),
    "tgkill": (234, 131, [pid, pid, signal.SIGTERM]),
    "rt_sigqueueinfo": (129, 138, [pid, signal.SIGTERM, info]),
    "rt_tgsigqueueinfo": (297, 240, [pid, pid, signal.SIGTERM, info]),
}
if call == "pidfd":
    signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGTERM)
elif call == "folder":
    signal.pidfd_send_signal(os.open(f"/proc/{pid}", os.O_RDONLY), signal.SIGTERM)
else:
    on_x86, on_arm, arguments = CALLS[call]
    number = on_x86 if platform.machine() == "x86_64" else on_arm
    sys.exit(ctypes.CDLL(None).syscall(number, *arguments) != 0)
