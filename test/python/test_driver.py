"""Our use of the CUDA driver, checked with no GPU by the stand-in in fake_cuda.c."""

import ctypes
import importlib.util
import multiprocessing
import os
import random
import subprocess
import threading
import weakref
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import torch
from arena import Call, Device
from graphs import Argument, Graph
from programs import product, run_tool
from schedules import draw_schedules, schedule

import bmm_jit
from bmm_jit import _ir, _loans

ADDRESS = 1 << 30  # Nothing is read or written there.
OUT_OF_MEMORY, UNSUPPORTED_PTX_VERSION = 2, 222
MANAGED = 13  # As DLPack numbers devices.


class Driver:
    """Once it is loaded, it is the process's libcuda.so.1. Its attributes are its variables."""

    def __init__(self, path):
        vars(self)["library"] = ctypes.CDLL(path)

    def __getattr__(self, name):
        return ctypes.c_int.in_dll(self.library, f"fake{name}").value

    def __setattr__(self, name, value):
        ctypes.c_int.in_dll(self.library, f"fake{name}").value = value

    def call(self, name, *arguments):
        function = self.library[name]
        function.restype = ctypes.c_void_p
        return function(*map(ctypes.c_void_p, arguments))

    def create(self, ordinal, cores, largest_cluster):
        return self.call("fakeCreate", ordinal, cores, largest_cluster)


def enter(scenario, path, cache):
    os.environ.update(BMM_CACHE_DIR=cache, BMM_MATMUL="generated")
    torch.set_num_threads(1)
    scenario(Driver(path))


@pytest.fixture(scope="module")
def fake(tmp_path_factory):
    nvidia = importlib.util.find_spec("nvidia")
    folders = [*(nvidia.submodule_search_locations if nvidia else []), "/usr/local"]
    header = next((x for folder in folders for x in Path(folder).glob("cu*/include/cuda.h")), None)
    if not header or torch.cuda.is_available():
        pytest.skip("it needs cuda.h, and a machine with no real driver")
    library = tmp_path_factory.mktemp("driver") / "libcuda.so.1"
    flags = ["-shared", "-fPIC", "-Werror", "-Wl,-soname,libcuda.so.1", "-isystem", header.parent]
    subprocess.run(
        ["cc", *flags, Path(__file__).with_name("fake_cuda.c"), "-o", library], check=True
    )
    return str(library)


def with_fake_driver(scenario):
    """Makes a test that runs `scenario` in a process of its own."""
    name = scenario.__name__
    scenario.__qualname__ = f"{name}.scenario"  # Where pickle will look for it.

    def test(fake, tmp_path):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["torch"])
        with ProcessPoolExecutor(1, context) as process:
            process.submit(enter, scenario, fake, str(tmp_path)).result()

    test.scenario = scenario
    return test


def launch(text, arguments, device="cuda", **options):
    Call(text, arguments, device, **options).launch([ADDRESS] * len(arguments), lambda _: ADDRESS)


def multiply(sizes=(1, 64, 64, 64), device="cuda", **options):
    batch, m, n, k = sizes
    a, b = (torch.empty(batch, *x, dtype=torch.half, device="meta") for x in [(m, k), (k, n)])
    launch(product(torch.half), [Argument.of(a), Argument.of(b)], device, **options)


@with_fake_driver
def test_random_graphs_assemble_and_keep_the_drivers_rules(driver):
    for seed in range(*map(int, os.environ.get("BMM_SEEDS", "0:12").split(":"))):
        graph = Graph(seed)
        launch(graph.text, graph.arguments)
        ops = Call(graph.text, graph.arguments, "cuda").describe()
        for chosen in draw_schedules(ops, random.Random(seed), 3):
            try:
                launch(graph.text, graph.arguments, schedule=chosen)
            except RuntimeError as error:
                assert "has an illegal schedule" in str(error), (seed, chosen)
    assert driver.Launches > 0


@with_fake_driver
def test_a_call_runs_on_its_operands_device_and_restores_the_current_one(driver):
    def get_current():
        context = ctypes.c_void_p()
        driver.library.cuCtxGetCurrent(ctypes.byref(context))
        return context.value

    def call_both(current):
        driver.library.cuCtxSetCurrent(ctypes.c_void_p(current))
        for ordinal in (1, 0):
            multiply(device=f"cuda:{ordinal}")
            assert (driver.LaunchDevice, get_current()) == (ordinal, current)

    with ThreadPoolExecutor(1) as fresh:
        fresh.submit(call_both, None).result()
    call_both(driver.create(1, 132, 8))
    assert (driver.Loads, bmm_jit.stats()["compiles"]) == (2, 1)
    with pytest.raises(RuntimeError, match="while opening cuda:2"):
        multiply(device="cuda:2")


@with_fake_driver
def test_launches_that_come_back_are_replayed(driver):
    f = _ir.Function()
    x = w = f.argument([64, 64], "f32")
    for _ in range(16):
        x = f.matmul(x, w, "f32")
    call = Call(f.finish([x]), [Argument.of(torch.empty(64, 64, device="meta"))], "cuda")

    def count_replays(offsets):
        before = driver.Launches, driver.Replayed
        for offset in offsets:
            call.launch([ADDRESS + 256 * offset], lambda _: ADDRESS)
        launched, replayed = driver.Launches - before[0], driver.Replayed - before[1]
        assert launched + replayed == 16 * len(offsets)
        return replayed // 16

    assert (count_replays(range(50)), driver.Graphs) == (0, 0)
    assert (count_replays([0, 1] * 10), driver.Graphs) == (6, 2)
    driver.Capturing = 1
    assert count_replays([0, 1]) == 0
    driver.Capturing, driver.InstantiateResult = 0, OUT_OF_MEMORY
    assert count_replays([2] * 20 + [0]) == 1
    driver.InstantiateResult = 0
    assert (count_replays(range(3, 50)), driver.Graphs) == (0, 0)
    assert 0 < count_replays([0] * 200) < 100
    call = None
    assert driver.Graphs == 0


@with_fake_driver
def test_an_empty_result_launches_nothing(driver):
    for sizes in [(0, 4, 5, 6), (3, 0, 5, 6), (3, 4, 0, 6)]:
        multiply(sizes)
    assert driver.Launches == 0
    multiply((3, 2, 3, 0))
    assert driver.Launches == 1


@with_fake_driver
def test_huge_products_keep_the_drivers_rules(driver):
    for sizes in [(1 << 20, 64, 64, 64), (1, 1 << 32, 8, 8), (1, 64, 64, 1 << 33)]:
        multiply(sizes)
    assert driver.Launches >= 3
    with pytest.raises(RuntimeError, match=r"a kernel would need \d+ blocks"):
        multiply((1 << 46, 1, 1, 1))


@with_fake_driver
def test_an_artifact_that_is_opened_again_is_not_loaded_again(driver):
    path = Path(os.environ["BMM_CACHE_DIR"], "product.artifact")
    flags = ["--target=sm_90a", "--emit=artifact", "-o", path]
    assert run_tool("bmm-run", "-", *flags, input=product(torch.float32)).returncode == 0
    for _ in range(3):
        bmm_jit.load(path)._native.prepare_layouts([((1, 8, 8), (64, 8, 1), 2, 32, 0)] * 2, 0)
    assert driver.Loads == 1


@with_fake_driver
def test_another_gpu_misses_the_cache(driver):
    # Both run the same PTX, but neither takes the other's cubin.
    for ordinal, capability in enumerate([80, 89]):
        driver.Capability = capability
        multiply(device=f"cuda:{ordinal}", target="sm_80")
    assert (bmm_jit.stats()["compiles"], driver.Launches) == (2, 2)


@with_fake_driver
def test_a_later_gpu_with_less_shared_memory(driver):
    driver.Capability, driver.SharedBytes = 86, 99 << 10
    large = schedule("mma", "tile = 128x128x64, workers = 2x4x1, stages = 4")
    with pytest.raises(RuntimeError, match=r"needs \d+ bytes of shared memory, but .* has 101376"):
        multiply(target="sm_80", schedule=large)


@with_fake_driver
def test_an_old_driver_is_named_with_both_versions(driver):
    driver.Version = 11080
    with pytest.raises(RuntimeError, match=r"of CUDA 11\.8, but .* needs one of CUDA 12\.0"):
        multiply()
    driver.Version, driver.LoadResult = 12000, UNSUPPORTED_PTX_VERSION
    with pytest.raises(
        RuntimeError, match=r"is PTX 8\.1, .* too new for this driver of CUDA 12\.0"
    ):
        multiply()


@with_fake_driver
def test_a_full_gpu_is_an_error_and_the_next_call_works(driver):
    driver.LoadResult = OUT_OF_MEMORY
    with pytest.raises(RuntimeError, match=r"\(out of memory\) while loading"):
        multiply()
    driver.LoadResult = 0
    multiply()
    assert driver.Launches == 1


def make_call(sizes=(64, 64, 64), device="cuda"):
    m, n, k = sizes
    a, b = (torch.empty(1, *x, dtype=torch.half, device="meta") for x in [(m, k), (k, n)])
    call = Call(product(torch.half), [Argument.of(a), Argument.of(b)], device)
    return call, lambda stream=None: call.launch([ADDRESS] * 2, lambda _: ADDRESS, stream)


@with_fake_driver
def test_a_call_stays_in_the_partition_of_its_thread_or_its_stream(driver):
    _, run = make_call((8192, 8192, 512))
    green = driver.create(0, 16, 8)
    run()
    assert (driver.LaunchCores, driver.LaunchBlocks) == (132, 132)
    run(driver.call("fakeGetStream", green))
    assert (driver.LaunchCores, driver.LaunchBlocks) == (16, 16)
    driver.call("cuCtxSetCurrent", green)
    run()
    assert (driver.LaunchCores, driver.Launches) == (16, 3)


@with_fake_driver
def test_a_partition_too_small_for_a_cluster_gets_other_kernels(driver):
    _, run = make_call((128, 768, 3072))
    run()
    assert driver.LaunchCluster > 1
    driver.call("cuCtxSetCurrent", driver.create(0, 2, 1))
    run()
    assert (driver.LaunchCores, driver.LaunchCluster) == (2, 0)


@with_fake_driver
def test_no_handle_outlives_its_context(driver):
    _, run = make_call()
    primary = ctypes.c_void_p()
    for _ in range(3):
        run()
        driver.library.cuDevicePrimaryCtxRetain(ctypes.byref(primary), 100)
        driver.call("fakeDestroy", primary.value)
    for _ in range(3):  # Each takes the address of the last.
        driver.call("cuCtxSetCurrent", context := driver.create(0, 132, 8))
        run()
        driver.call("fakeDestroy", context)
    assert (driver.Launches, bmm_jit.stats()["compiles"]) == (6, 1)


@with_fake_driver
def test_managed_memory_goes_with_the_other_arguments_or_the_stream(driver):
    call, run = make_call(device="cuda:1")
    first, second = call.tensors[0]
    first.device = Device(MANAGED, 0)
    run()
    assert driver.LaunchDevice == 1
    second.device = first.device
    for ordinal in (0, 1):
        run(driver.call("fakeGetStream", driver.create(ordinal, 132, 8)))
        assert driver.LaunchDevice == ordinal


@with_fake_driver
def test_a_stream_of_another_gpu_is_refused(driver):
    with pytest.raises(RuntimeError, match="are on cuda:0, but the stream is on cuda:1"):
        make_call()[1](driver.call("fakeGetStream", driver.create(1, 132, 8)))


@with_fake_driver
def test_a_loan_is_kept_until_its_stream_has_run(driver):
    lent, returned = np.ones(4), threading.Event()
    weakref.finalize(lent, returned.set)
    driver.Busy = 1
    _loans.keep([(lent, None, lent.nbytes)], 0, 0)
    del lent
    assert not returned.wait(0.1)
    driver.Busy = 0
    assert returned.wait(60)
    assert driver.Events == 0
