"""Schedules that between them take every path through each kernel family."""

import re
from collections import Counter

WGMMA = [
    "tile = 128x256x64, workers = 2x1x1, stages = 4",
    "tile = 256x128x64, workers = 2x1x1, stages = 3, cluster = 1x2x1",
    "tile = 128x128x64, workers = 2x1x1, stages = 4, cluster = 2x2x1",
    "tile = 128x192x64, stages = 4, pingpong = true, cluster = 2x1x1",
    "tile = 128x208x64, workers = 2x1x1, stages = 4",
    "tile = 64x128x64, workers = 1x2x1, stages = 2",
    "tile = 192x160x64, workers = 1x2x1, stages = 4",
    "tile = 64x96x64, stages = 5, pingpong = true",
    "tile = 64x16x64, stages = 8, swap = true",
    "tile = 128x128x64, workers = 2x1x1, stages = 4, split = 3",
    "tile = 128x64x64, workers = 2x1x1, stages = 4, cluster = 1x1x3",
    "tile = 64x32x64, stages = 4, split = 2, cluster = 1x1x2, swap = true",
    "tile = 128x256x64, workers = 2x1x1, stages = 4, stream_k = true",
    "tile = 128x96x64, workers = 2x1x1, stages = 4, cluster = 2x1x1, stream_k = true",
]
MMA = [
    "tile = 128x128x32, workers = 2x4x1, stages = 4",
    "tile = 16x64x64, workers = 1x4x1, stages = 2",
    "tile = 64x64x32, workers = 2x2x1, stages = 3, split = 3",
    "tile = 64x64x32, workers = 2x2x1, stages = 3, stream_k = true",
]
SIMT = [
    "tile = 128x128x8, workers = 16x16x1, stages = 3",
    "tile = 16x32x16, workers = 8x16x1, stages = 2, split = 4",
    "tile = 64x64x16, workers = 8x16x1, stages = 3, swap = true, repack = both",
    "tile = 48x96x16, workers = 8x16x1, stages = 3",
    "tile = 96x64x8, workers = 8x16x1, stages = 2, repack = both",
    "tile = 64x128x16, workers = 8x16x1, stages = 3, stream_k = true",
]
STREAM = [
    "tile = 4x3x128, workers = 8x1x32",
    "tile = 1x1x1024, workers = 1x1x256, split = 2",
    "tile = 2x8x32, workers = 1x32x8",
    "tile = 2x4x4, workers = 64x4x1, stages = 2",
    "tile = 3x4x128, workers = 1x8x32, swap = true, repack = both",
    "tile = 1x2x3, workers = 1x256x1, stages = 4, split = 5",
]
CPU = [
    "tile = 2x16x1, block = 48x48x64, pack = rhs",
    "tile = 2x3x16, block = 16x32x128, pack = both",
    "tile = 3x4x1, split = 3, swap = true, repack = both, pack = rhs",
]
# Fields that the cost model seldom offers, but a user may write.
EDITS = [
    "split = 2",
    "split = 5",
    "swap = true",
    "repack = lhs",
    "repack = both",
    "stream_k = true",
    "cluster = 1x1x2",
    "cluster = 2x1x1",
    "stages = 2",
    "pack = both",
    "block = 16x16x16",
]
# Fewer problems suit the tensor cores, and the library is not ours to test.
ODDS = {"wgmma": 8, "mma": 3, "cublas": 0.2}


def schedule(family, fields):
    return f"#bmm.schedule<family = {family}, {fields}>"


def draw_schedules(ops, draw, count):
    """Candidates of the described `ops`. Half of them are edited, and so may be illegal."""
    ops = [op for op in ops if op["product"]] or ops
    candidates = [candidate["schedule"] for op in ops for candidate in op["candidates"]]
    # A family's odds do not depend on how many candidates it has.
    families = [re.search(r"family = (\w+)", text)[1] for text in candidates]
    sizes = Counter(families)
    weights = [ODDS.get(name, 1) / sizes[name] for name in families]
    for _ in range(count if candidates else 0):
        (text,) = draw.choices(candidates, weights)
        field = draw.choice(EDITS)
        edited = re.sub(rf", {field.split()[0]} = \w+", "", text).replace(">", f", {field}>")
        yield draw.choice([text, edited])
