"""Two ranks on the CPU, which share one cache folder. Run as a script, this is one rank."""

import copy
import json
import os
import subprocess
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed import _functional_collectives as collectives

import bmm_jit
from bmm_jit.torch._backend import Backend


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        torch.manual_seed(0)
        self.up, self.down = nn.Linear(width, 2 * width), nn.Linear(2 * width, width)

    def forward(self, x):
        return self.down(nn.functional.gelu(self.up(x)))


def check_data_parallel(rank):
    model, x = Block(512), torch.randn(2, 6, 512)
    twin = copy.deepcopy(model)
    twin(x).square().mean().backward()
    # Small buckets have Dynamo split the graph, so as to overlap the all-reduces.
    parallel = nn.parallel.DistributedDataParallel(model, bucket_cap_mb=1)
    torch.compile(parallel, backend="bmm")(x[rank]).square().mean().backward()
    torch.testing.assert_close(*([p.grad for p in m.parameters()] for m in (model, twin)))


def check_tensor_parallel(_rank):
    from torch.distributed.tensor.parallel import (
        ColwiseParallel,
        RowwiseParallel,
        parallelize_module,
    )

    model, x = Block(16), torch.randn(6, 16)
    twin, mesh = copy.deepcopy(model), dist.init_device_mesh("cpu", (2,))
    parallelize_module(model, mesh, {"up": ColwiseParallel(), "down": RowwiseParallel()})
    ours, eager = torch.compile(model, backend="bmm")(x), twin(x)
    torch.testing.assert_close(ours + 0, eager)
    for y in (ours, eager):
        y.square().sum().backward()
    gradients = [p.grad.full_tensor() for p in model.parameters()]
    torch.testing.assert_close(gradients, [p.grad for p in twin.parameters()])


def check_fully_sharded(rank):
    from torch.distributed.fsdp import fully_shard

    model, x = nn.Sequential(Block(64), Block(64)), torch.randn(2, 6, 64)
    twin, mesh = copy.deepcopy(model), dist.init_device_mesh("cpu", (2,))
    for block in model:
        block.compile(backend="bmm")
        fully_shard(block, mesh=mesh)
    fully_shard(model, mesh=mesh)
    for net, given in (model, x[rank]), (twin, x):
        optimizer = torch.optim.SGD(net.parameters(), lr=0.5)
        for _ in range(2):
            optimizer.zero_grad()
            net(given).square().mean().backward()
            optimizer.step()
    torch.testing.assert_close([p.full_tensor() for p in model.parameters()], [*twin.parameters()])


def check_overlap(rank):
    def function(x, w):
        early = (x @ w).relu()
        later = (x @ w.T).tanh() @ w
        total = collectives.all_reduce(early.flatten(), "sum", dist.group.WORLD)
        return (later @ w).sigmoid(), total * 2 + 1

    graphs, x, w = [], torch.randn(8, 16) + rank, torch.randn(16, 16)
    compiled = torch.compile(function, backend=Backend(lambda _, graph: graphs.append(graph)))
    for _ in range(2):
        torch.testing.assert_close(compiled(x, w), function(x, w))
    (graph,) = graphs
    steps = [
        graph.regions[node].ops.count("mm") if node in graph.regions else node.name
        for node in graph.module.graph.nodes
        if node in graph.regions or node in graph.left
    ]
    assert steps == [1, "all_reduce", 3, "wait_tensor", 0], steps


def run_rank(rank, folder):
    dist.init_process_group("gloo", f"file://{folder}/store", rank=rank, world_size=2)
    for check in (check_data_parallel, check_tensor_parallel, check_fully_sharded, check_overlap):
        before = bmm_jit.stats()["generated_calls"]
        check(rank)
        assert bmm_jit.stats()["generated_calls"] >= before + 5, check
    dist.barrier()
    counts = {**bmm_jit.stats(), "entries": bmm_jit.cache.info().entries}
    Path(folder, f"{rank}.json").write_text(json.dumps(counts))
    dist.destroy_process_group()


def test_two_ranks_match_one_process_and_compile_each_kernel_once(tmp_path):
    environment = {**os.environ, "BMM_CACHE_DIR": f"{tmp_path}/cache", "GLOO_SOCKET_IFNAME": "lo"}
    ranks = [
        subprocess.Popen([sys.executable, __file__, str(rank), tmp_path], env=environment)
        for rank in range(2)
    ]
    try:
        assert [rank.wait(300) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2))
    assert first["compiles"] + second["compiles"] == first["entries"]
    assert first["disk_hits"] + second["disk_hits"] == first["entries"] > 0


if __name__ == "__main__":
    run_rank(int(sys.argv[1]), sys.argv[2])
