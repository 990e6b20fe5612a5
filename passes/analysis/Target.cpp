//===- Target.cpp - What is known of a machine ----------------------------===//

#include "passes/analysis/Target.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/TargetParser/Host.h"

using namespace mlir;
using namespace mlir::bmm;

constexpr int64_t kKiB = 1024, kMiB = 1024 * kKiB;

/// A target takes the last row whose capability it reaches.
// clang-format off
constexpr Target kArchitectures[] = {
  // cores  MHz   L2         GB/s  shared      threads tensor f32  f64
  // The CPU's figures are nominal, so that no sum's order depends on its cores.
  {0,  8,   3000, 0,         100,  0,          1,      0,     0,   0},  // CPU
  {60, 56,  1480, 4 * kMiB,  732,  48 * kKiB,  2048,   0,     64,  32}, // P100
  {70, 80,  1530, 6 * kMiB,  900,  96 * kKiB,  2048,   0,     64,  32}, // V100
  {75, 40,  1590, 4 * kMiB,  320,  64 * kKiB,  1024,   0,     64,  2},  // T4
  {80, 108, 1410, 40 * kMiB, 2039, 163 * kKiB, 2048,   1024,  64,  32}, // A100
  {86, 72,  1695, 6 * kMiB,  600,  99 * kKiB,  1536,   512,   128, 2},  // A10
  {89, 142, 2520, 96 * kMiB, 864,  99 * kKiB,  1536,   512,   128, 2},  // L40S
  {90, 132, 1980, 50 * kMiB, 3352, 227 * kKiB, 2048,   2048,  128, 64}, // H100
  // Newer cards differ widely; these limits hold on all of them.
  {91, 132, 1980, 50 * kMiB, 1792, 99 * kKiB,  1536,   1024,  128, 2},
};

/// The host takes the last row whose features it has, or else the first.
constexpr InstructionSet kInstructionSets[] = {
  {"cpu_avx2", "x86_64", "+avx2,+f16c,+fma",
   32, 16, 512 * kKiB, ""},
  {"cpu_avx512", "x86_64", "+avx512bw,+avx512dq,+avx512f,+avx512vl",
   64, 32, 1 * kMiB, ""},
  {"cpu_avx512_bf16", "x86_64", "+avx512bf16,+avx512bw,+avx512dq,+avx512f,+avx512vl",
   64, 32, 1 * kMiB, "llvm.x86.avx512bf16.dpbf16ps.512"},
  {"cpu_neon", "aarch64", "+neon",
   16, 32, 1 * kMiB, ""},
  {"cpu_neon_bf16", "aarch64", "+bf16,+neon",
   16, 32, 1 * kMiB, "llvm.aarch64.neon.bfdot"},
};
// clang-format on

static const InstructionSet &findHostInstructionSet() {
  llvm::StringMap<bool> host = llvm::sys::getHostCPUFeatures();
  for (const InstructionSet &isa : llvm::reverse(kInstructionSets))
    if (llvm::all_of(llvm::split(isa.features, ','), [&](StringRef feature) {
          return host.lookup(feature.drop_front());
        }))
      return isa;
  return kInstructionSets[0];
}

const InstructionSet &InstructionSet::get(StringRef target) {
  for (const InstructionSet &isa : kInstructionSets)
    if (isa.name == target)
      return isa;
  static const InstructionSet &host = findHostInstructionSet();
  return host;
}

Target Target::get(StringRef name) {
  int capability = *parseTargetName(name);
  Target target =
      *llvm::find_if(llvm::reverse(kArchitectures), [&](const Target &row) {
        return row.capability <= capability;
      });
  target.capability = capability;
  target.hasWgmma = name == "sm_90a";
  if (!target.isGpu()) {
    target.isa = &InstructionSet::get(name);
    target.l2Bytes = target.isa->l2Bytes;
  }
  return target;
}

Target Target::get(TargetAttr attr) {
  Target target = get(attr.getName());
  for (auto [figure, given] : {std::pair(&target.cores, attr.getCores()),
                               {&target.mhz, attr.getMhz()},
                               {&target.l2Bytes, attr.getL2Bytes()},
                               {&target.gbPerS, attr.getGbPerS()}})
    if (given)
      *figure = given;
  return target;
}

int64_t Target::getUsableCores(int64_t size) const {
  // A cluster lies in one GPC, and a card's GPCs are not all complete. These
  // are the clusters of 1 to 8 blocks that an H100's 132 multiprocessors hold.
  constexpr int64_t kClusters[] = {132, 66, 39, 30, 22, 17, 15, 15};
  return std::max<int64_t>(kClusters[size - 1] * cores / kClusters[0], 1) *
         size;
}
