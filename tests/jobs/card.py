"""The GPU, for the tests that need one. VFL_TEST_NEED_GPU makes its absence a failure."""

import contextlib
import ctypes
import functools
import os
import subprocess
import tempfile
import unittest

from harness import ROOT, VFL

NEED_GPU = "VFL_TEST_NEED_GPU" in os.environ


@functools.cache
def try_gpu():
    with tempfile.TemporaryDirectory() as folder:
        command = [VFL, "fit", ROOT / "configs/breast.json", "--set", "device=gpu"]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)


def need_gpu():
    done = try_gpu()
    if "no GPU to use" in done.stderr and not NEED_GPU:
        raise unittest.SkipTest("there is no GPU")
    assert done.returncode == 0, done.stderr


def need_whole_gpu():
    if not NEED_GPU:
        raise unittest.SkipTest("it takes nearly all of a GPU's memory: set VFL_TEST_NEED_GPU")


@contextlib.contextmanager
def gpu_memory_taken(spare):
    """Hold all but `spare` bytes of the first card's memory."""
    cuda = ctypes.CDLL("libcuda.so.1")
    context, block = ctypes.c_void_p(), ctypes.c_uint64()
    free, total = ctypes.c_size_t(), ctypes.c_size_t()
    assert cuda.cuInit(0) == cuda.cuCtxCreate_v2(ctypes.byref(context), 0, 0) == 0
    try:
        assert cuda.cuMemGetInfo_v2(ctypes.byref(free), ctypes.byref(total)) == 0
        assert cuda.cuMemAlloc_v2(ctypes.byref(block), ctypes.c_size_t(free.value - spare)) == 0
        yield
    finally:
        cuda.cuCtxDestroy_v2(context)
