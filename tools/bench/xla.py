"""Times bmm_jit.jax.jit beside jax.jit, on the fused, splitk and tiny workloads.

Each executable makes many calls, which hides the host's time, and rotates over enough inputs
to defeat the L2 cache. XLA tunes its kernels as it does by default. f32 means f32 for both.
"""

import argparse
import functools
import math
import re
import statistics
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import bmm_jit.jax

f32, f16, bf16 = jnp.float32, jnp.float16, jnp.bfloat16
Function = Callable[..., Any]

ROTATE_BYTES, MAX_SETS = 160 << 20, 32
TRAFFIC_BYTES, MAX_CALLS = 1 << 30, 64


@dataclass(frozen=True)
class Case:
    name: str
    function: Function
    shapes: Sequence[tuple[int, ...]]
    dtype: Any

    @property
    def types(self) -> list[jax.ShapeDtypeStruct]:
        return [jax.ShapeDtypeStruct(shape, self.dtype) for shape in self.shapes]

    @property
    def input_bytes(self) -> int:
        return sum(map(math.prod, self.shapes)) * int(jnp.dtype(self.dtype).itemsize)

    @property
    def sets(self) -> int:
        return min(math.ceil(ROTATE_BYTES / self.input_bytes), MAX_SETS)

    @functools.cached_property
    def calls(self) -> int:
        result = jax.eval_shape(self.function, *self.types)
        traffic: int = self.input_bytes + result.size * result.dtype.itemsize
        return max(min(math.ceil(TRAFFIC_BYTES / traffic), MAX_CALLS), self.sets)

    def draw(self) -> list[list[jax.Array]]:
        """Normal values over the fourth root of K, so that sums stay near 1."""
        pool = np.random.default_rng(0).standard_normal(1_000_003) * self.shapes[0][-1] ** -0.25
        pools = [np.roll(pool, 1001 * i).astype(self.dtype) for i in range(len(self.shapes))]
        arrays = [np.resize(pool, shape) for pool, shape in zip(pools, self.shapes, strict=True)]
        return [[jax.device_put(array) for array in arrays] for _ in range(self.sets)]


def product(group: str, b: int, m: int, n: int, k: int, dtype: Any) -> Case:
    return Case(f"{group}/{b}x{m}x{n}x{k}", jnp.matmul, [(b, m, k), (b, k, n)], dtype)


def bias_gelu(m: int, n: int, k: int, dtype: Any) -> Case:
    def function(x: jax.Array, w: jax.Array, bias: jax.Array) -> jax.Array:
        return jax.nn.gelu(x @ w.T + bias, approximate=False)

    return Case(f"fused/bias_gelu_{m}x{n}x{k}", function, [(m, k), (n, k), (n,)], dtype)


def bias_residual(m: int, n: int, k: int, dtype: Any) -> Case:
    name, shapes = f"fused/bias_residual_{m}x{n}x{k}", [(m, k), (n, k), (n,), (m, n)]
    return Case(name, lambda x, w, bias, residual: x @ w.T + bias + residual, shapes, dtype)


def swiglu(m: int, n: int, k: int, dtype: Any) -> Case:
    name, shapes = f"fused/swiglu_{m}x{n}x{k}", [(m, k), (n, k), (n, k)]
    return Case(name, lambda x, gate, up: jax.nn.silu(x @ gate.T) * (x @ up.T), shapes, dtype)


def scores(b: int, s: int, d: int, dtype: Any) -> Case:
    name, shapes = f"fused/softcap_mask_{b}x{s}x{s}x{d}", [(b, s, d), (b, s, d), (1, s, s)]
    return Case(name, lambda q, k, mask: jnp.tanh(q @ k.mT / 30) * 30 + mask, shapes, dtype)


def experts(b: int, m: int, n: int, k: int, dtype: Any) -> Case:
    name, shapes = f"fused/baddbmm_relu2_{b}x{m}x{n}x{k}", [(b, m, k), (b, k, n), (b, 1, n)]
    return Case(name, lambda x, w, bias: jnp.square(jax.nn.relu(x @ w + bias)), shapes, dtype)


CASES = [
    bias_gelu(128, 3072, 768, f16),
    bias_gelu(16384, 3072, 768, bf16),
    bias_residual(16384, 768, 3072, bf16),
    bias_residual(128, 768, 3072, f16),
    swiglu(2048, 14336, 4096, bf16),
    swiglu(16, 14336, 4096, bf16),
    scores(96, 512, 64, bf16),
    experts(16, 512, 2048, 1024, bf16),
    *(product("splitk", 1, 128, n, 65536, f16) for n in (128, 512, 2304)),
    *(product("splitk", 1, 256, n, 65536, f16) for n in (384, 1536, 13824)),
    product("tiny", 1 << 20, 3, 3, 3, f32),
    product("tiny", 1 << 20, 4, 1, 4, f32),
    product("tiny", 1, 1 << 22, 3, 3, f32),
    product("tiny", 1 << 16, 16, 16, 16, f16),
]


def build(case: Case, jit: Function) -> Any:
    """An executable that makes all of a case's calls, and returns the last result."""
    function = jit(case.function)

    def repeat(sets: Any) -> tuple[jax.Array, jax.Array]:
        corners = []
        for call in range(case.calls):
            # The barrier keeps the calls apart, and the corner keeps each of them alive.
            result = function(*sets[call % case.sets])
            sets, result = jax.lax.optimization_barrier((sets, result))
            corners.append(jax.lax.slice(result, [0] * result.ndim, [1] * result.ndim))
        return result, jnp.concatenate(corners)

    with jax.default_matmul_precision("highest" if case.dtype == f32 else "default"):
        return jax.jit(repeat).lower([case.types] * case.sets).compile()


def seconds(executable: Any, sets: Any, runs: int) -> float:
    """The time of one run. Results are dropped at once, so each run gets the same addresses."""
    start = time.perf_counter()
    for _ in range(runs - 1):
        executable(sets)
    jax.block_until_ready(executable(sets))
    return (time.perf_counter() - start) / runs


def measure(case: Case, executables: Sequence[Any]) -> tuple[list[float], float]:
    """The median microseconds of a call by each, and the relative difference of the results."""
    sets = case.draw()
    theirs, ours = (np.asarray(e(sets)[0]).ravel()[::7].astype(np.float32) for e in executables)
    runs = [math.ceil(0.015 / seconds(e, sets, 2)) for e in executables]
    rounds = [
        [seconds(e, sets, count) for e, count in zip(executables, runs, strict=True)]
        for _ in range(5)
    ]
    times = [statistics.median(column) / case.calls * 1e6 for column in zip(*rounds, strict=True)]
    return times, float(np.abs(ours - theirs).max() / np.abs(theirs).max())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="a regular expression for the cases' names")
    pattern = parser.parse_args().only
    cases = [case for case in CASES if re.search(pattern, case.name)]
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}", flush=True)

    # Tuning dominates the run, and most of it is compiling candidates, so cases share the cores.
    with ThreadPoolExecutor() as pool:
        builds = [[pool.submit(build, c, jit) for jit in (jax.jit, bmm_jit.jax.jit)] for c in cases]

    print(f"{'case':<42}{'XLA us':>10}{'bmm us':>10}{'speed-up':>10}{'difference':>12}")
    groups: dict[str, list[float]] = {}
    for case, pair in zip(cases, builds, strict=True):
        (theirs, ours), difference = measure(case, [future.result() for future in pair])
        groups.setdefault(case.name.split("/")[0], []).append(theirs / ours)
        row = f"{case.name:<42}{theirs:>10.1f}{ours:>10.1f}{theirs / ours:>10.2f}"
        print(f"{row}{difference:>12.1e}", flush=True)
    for group, ratios in groups.items():
        print(f"{group + ', geometric mean':<62}{statistics.geometric_mean(ratios):>10.2f}")
    print(f"bmm called cuBLASLt {bmm_jit.stats()['cublas_calls']} times")


if __name__ == "__main__":
    main()
