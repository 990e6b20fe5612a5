import os
import re
from collections import Counter

import pytest
import torch

import bmm_jit


def pytest_runtest_setup(item):
    if (item.get_closest_marker("gpu") or item.get_closest_marker("hopper")) and (
        not torch.cuda.is_available()
    ):
        pytest.skip("no CUDA GPU")
    if item.get_closest_marker("hopper") and torch.cuda.get_device_capability() != (9, 0):
        pytest.skip("no Hopper GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    os.environ["BMM_MATMUL"] = "generated"
    if "BMM_CACHE_DIR" not in os.environ:
        os.environ["BMM_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def counted():
    """A function that gives how far stats() has moved since the test began."""
    before = bmm_jit.stats()
    return lambda: {name: count - before[name] for name, count in bmm_jit.stats().items()}


def pytest_terminal_summary(terminalreporter):
    """Adds up the counts that tests give to `record_property`."""
    totals = Counter()
    for report in terminalreporter.getreports("passed"):
        totals.update(dict(report.user_properties))
    for name, total in totals.items():
        terminalreporter.write_line(f"{name}: {total}")


@pytest.fixture
def allow_tf32():
    """A function that sets PyTorch's flag until the test ends."""
    flags = torch.backends.cuda.matmul
    before = flags.fp32_precision
    yield lambda: setattr(flags, "fp32_precision", "tf32")
    flags.fp32_precision = before


@pytest.fixture
def fresh_dynamo():
    torch.compiler.reset()


@pytest.fixture
def list_kernels(tmp_path, monkeypatch):
    """Gives the names of those that the programs since its start launch."""
    monkeypatch.setenv("BMM_DUMP_DIR", str(tmp_path))

    def find():
        texts = [path.read_text() for path in tmp_path.glob("*outlined*")]
        assert texts
        return [name for text in texts for name in re.findall(r"bmm.launch @(\w+)", text)]

    return find
