//===- Migration.cpp - Plans that earlier releases stored -----------------===//

#include "lib/Runtime/Migration.h"

#include "lib/Runtime/Kernel.h"
#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/Sequence.h"

using namespace bmmjit;
using namespace llvm;

/// In version 1, the tensor map of a result names the wrong buffer if the
/// kernel has a prologue with operands. The code tells which is meant: it never
/// loads the address of a result that it stores through a map. Those maps come
/// last, in the order of their results.
static void aimResultMaps(Plan &plan) {
  DenseSet<int64_t> defined;
  defined.insert_range(seq<int64_t>(std::ssize(plan.arguments)));
  for (LaunchSpec &launch : plan.launches) {
    const Binary &binary = plan.kernels[launch.kernel]->getBinary();
    SmallVector<int64_t> mapped;
    for (auto [index, buffer] : enumerate(launch.buffers)) {
      std::string address = formatv("[{0}_param_{1}]", binary.name,
                                    launch.tensorMaps.size() + index);
      if (defined.insert(buffer).second &&
          !StringRef(binary.ptx).contains(address))
        mapped.push_back(int64_t(index));
    }
    for (auto [map, index] : zip(reverse(launch.tensorMaps), reverse(mapped)))
      map.buffer = index;
  }
}

void bmmjit::migrate(Plan &plan, uint64_t version) {
  if (version > 1)
    return;
  aimResultMaps(plan);
  plan.nodes.push_back({Node::Constant, 0, 0});
  for (LaunchSpec &launch : plan.launches)
    launch.offsets.assign(launch.buffers.size(), std::ssize(plan.nodes) - 1);
}
