"""The commands that a wheel installs.

The tools live in libbmm. Called in this process, they share its list of assemblers, and so
find the ptxas of an installed PyTorch or JAX.
"""

import ctypes
import os
import signal
import sys

from bmm_jit import _native


def _call(main: str) -> int:
    for number in (signal.SIGINT, signal.SIGPIPE):
        signal.signal(number, signal.SIG_DFL)
    argv = (ctypes.c_char_p * (len(sys.argv) + 1))(*map(os.fsencode, sys.argv))
    return int(ctypes.CDLL(_native.__file__)[main](len(sys.argv), argv))


def lsp_server() -> int:
    return _call("bmmLspServerMain")


def opt() -> int:
    return _call("bmmOptMain")


def run() -> int:
    return _call("bmmRunMain")
