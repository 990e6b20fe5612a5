import os
from pathlib import Path

import lit.formats

build = Path(config.bmm_binary_dir)
source = Path(__file__).parent

config.name = "bmm"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.test_source_root = str(source)
config.test_exec_root = str(build / "test")
config.substitutions.append(("%examples", str(source.parent / "examples")))
config.substitutions.append(("%build", str(build)))
config.substitutions.append(("%cmake", config.cmake))
config.substitutions.append(("%compilers", config.compiler_flags))
config.environment["BMM_CACHE_DIR"] = str(build / "test" / "cache")
# Freed memory is overwritten, so that a value of an erased op does not still seem to work.
config.environment["GLIBC_TUNABLES"] = "glibc.malloc.tcache_count=0:glibc.malloc.perturb=165"
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), config.llvm_tools_dir, os.environ["PATH"]]
)
