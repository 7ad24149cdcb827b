import subprocess
import sys

STUCK = """
import ctypes, os, signal, threading
from popout.cli import interrupts

interrupts._GRACE_S = 0.1
signal.signal(signal.SIGTERM, signal.default_int_handler)
libc, lock = ctypes.CDLL(None), ctypes.create_string_buffer(256)
libc.pthread_mutex_init(lock, None)
with interrupts.prompt_interrupts("interrupted."):
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
    libc.pthread_mutex_lock(lock)
    libc.pthread_mutex_lock(lock)  # For ever, and no signal wakes it.
"""


def test_a_signal_ends_a_command_that_is_stuck_in_a_library():
    ended = subprocess.run([sys.executable, "-c", STUCK], capture_output=True, timeout=120)
    assert (ended.returncode, ended.stderr) == (130, b"interrupted.\n")
