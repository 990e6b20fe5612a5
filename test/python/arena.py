"""Runs a program with all its memory in one poisoned buffer, to see every byte that it writes."""

import ctypes as c
import json

import torch

import bmm_jit  # noqa: F401 - it loads the library

BAND, POISON = 1024, 0xFF
DLPACK_CODES = {torch.bfloat16: 4, torch.int8: 0, torch.int64: 0, torch.float8_e4m3fn: 10}


class Device(c.Structure):
    _fields_ = (("type", c.c_int32), ("id", c.c_int32))


class DataType(c.Structure):
    _fields_ = (("code", c.c_uint8), ("bits", c.c_uint8), ("lanes", c.c_uint16))


class Tensor(c.Structure):
    _fields_ = (
        ("data", c.c_void_p),
        ("device", Device),
        ("ndim", c.c_int32),
        ("dtype", DataType),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


Allocator = c.CFUNCTYPE(c.c_void_p, c.c_void_p, c.c_int32, Device, DataType, c.c_int32, c.c_void_p)
library = c.CDLL("libbmm.so.1")
library.bmmErrorGetMessage.restype = c.c_char_p


def call(name, *arguments):
    function = library[name]
    function.restype = c.c_void_p
    if error := c.c_void_p(function(*arguments)):
        message = library.bmmErrorGetMessage(error).decode()
        library.bmmErrorDestroy(error)
        raise RuntimeError(message)


def describe_tensor(argument, device):
    """A DLTensor for a graphs.Argument, as yet with no data."""
    dtype, rank = argument.storage.dtype, len(argument.shape)
    return Tensor(
        None,
        Device(1 if device.type == "cpu" else 2, device.index or 0),
        rank,
        DataType(DLPACK_CODES.get(dtype, 2), dtype.itemsize * 8, 1),
        (c.c_int64 * rank)(*argument.shape),
        (c.c_int64 * rank)(*argument.strides),
        argument.offset * dtype.itemsize,
    )


class Call:
    """A call through the C API, which unlike PyTorch takes negative strides and our allocator."""

    def __init__(self, text, arguments, device, **options):
        self.arguments, self.device, self.program = arguments, torch.device(device), c.c_void_p()
        tensors = (Tensor * len(arguments))(*(describe_tensor(x, self.device) for x in arguments))
        self.tensors = tensors, c.c_size_t(len(tensors))
        words = [word.encode() for option in options.items() for word in option]
        source = text.encode(), c.c_size_t(len(text)), None
        settings = (c.c_char_p * len(words))(*words), c.c_size_t(len(options))
        call("bmmProgramCompile", *source, *settings, c.byref(self.program))

    def __del__(self):
        library.bmmProgramDestroy(self.program)

    def describe(self):
        texts = []
        callback = c.CFUNCTYPE(None, c.c_void_p, c.c_void_p, c.c_size_t)
        receive = callback(lambda _, text, size: texts.append(c.string_at(text, size)))
        call("bmmProgramDescribe", self.program, *self.tensors, receive, None)
        return json.loads(texts[0])

    def launch(self, addresses, allocate, stream=None):
        for tensor, address in zip(self.tensors[0], addresses, strict=False):
            tensor.data = address
        allocator = Allocator(lambda _, index, *__: allocate(index))
        call("bmmProgramRun", self.program, *self.tensors, c.c_void_p(stream), allocator, None)

    def run(self, like, homes=None):
        """The results, which are shaped `like` these. Nothing else may have been written.

        `homes` has for some of them the argument that they are written over.
        """
        workspace = c.c_size_t()
        call("bmmProgramGetWorkspaceSize", self.program, *self.tensors, c.byref(workspace))
        storages = [x.storage.view(torch.uint8) for x in self.arguments]
        places, end = [], BAND
        for size in [*map(len, storages), *(x.nbytes for x in like), workspace.value]:
            # Aligned to 16 bytes, which is all that the C API asks for.
            start = end + -end % 32 + 16
            places.append(slice(start, start + size))
            end = start + size + BAND
        before = torch.full((end,), POISON, dtype=torch.uint8)
        for place, storage in zip(places, storages, strict=False):
            before[place] = storage
        written = places[len(storages) :]  # BMM_WORKSPACE is -1, and so finds the last.

        memory = before.to(self.device, copy=True)
        base = memory.data_ptr()
        self.launch([base + place.start for place in places], lambda i: base + written[i].start)
        after = memory.cpu()

        results = [
            after[at].view(x.dtype).view(x.shape) for at, x in zip(written, like, strict=False)
        ]
        for result, number in (homes or {}).items():
            old, new = (x[places[number]].view(like[result].dtype) for x in (before, after))
            elements = self.arguments[number].locate()
            results[result] = old[elements] = new[elements]
        for result, place in enumerate(written):
            if result not in (homes or {}):
                before[place] = after[place]
        assert torch.equal(before, after), f"a stray write: {(before != after).nonzero()}, {places}"
        return results
