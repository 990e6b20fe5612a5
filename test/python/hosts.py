"""What the tests of CPU kernels need of the machine."""

import ctypes
import mmap

import torch
from programs import product

import bmm_jit


def runs_here(target):
    try:
        bmm_jit.compile(product(torch.float32), target=target).prepare(*[torch.ones(1, 1, 1)] * 2)
    except bmm_jit.Error:
        return False
    return True


def beside_a_guard_page(values):
    """A copy of `values` whose last byte is the last that may be read."""
    size = -(-values.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), dtype=torch.uint8)
    guard = ctypes.c_void_p(memory.data_ptr() + size)
    assert ctypes.CDLL(None).mprotect(guard, ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    inside = memory[size - values.nbytes : size].view(values.dtype)
    return inside.as_strided(values.shape, values.stride()).copy_(values)
