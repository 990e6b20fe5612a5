//===- ArtifactTest.cpp - Damaged artifacts are refused -------------------===//

#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Kernel.h"
#include "llvm/Support/MemoryBuffer.h"

#include <gtest/gtest.h>

using namespace bmmjit;

static Plan makePlan() {
  Plan plan{.target = "cpu",
            .nodes = {{Node::Constant, 4, 0}, {Node::Mul, 0, 0}}};
  plan.bufferBytes = {1};
  plan.results = {{{{kDLFloat, 32, 1}, {0}}, 0}};
  plan.launches = {{.kernel = 0, .blocks = 0, .buffers = {0}, .offsets = {0}}};
  plan.kernels = {
      std::make_shared<Kernel>(Binary{.name = "k", .code = "code"})};
  return plan;
}

static std::string getRefusal(llvm::StringRef bytes) {
  return llvm::toString(readArtifact(bytes).takeError());
}

TEST(Artifact, ReadsBackWhatWasWritten) {
  std::string bytes = writeArtifact({{makePlan()}});
  std::vector<Plan> plans = llvm::cantFail(readArtifact(bytes)).plans;
  EXPECT_EQ(plans[0].kernels[0]->getBinary().code, "code");
  EXPECT_EQ(writeArtifact({plans}), bytes);
}

TEST(Artifact, RefusesEveryTruncationAndEveryFlippedBit) {
  std::string bytes = writeArtifact({{makePlan()}});
  for (size_t at = 0; at < bytes.size(); ++at) {
    EXPECT_NE(getRefusal(bytes.substr(0, at)), "") << at;
    for (int bit = 0; bit < 8; ++bit) {
      std::string damaged = bytes;
      damaged[at] = char(damaged[at] ^ (1 << bit));
      EXPECT_NE(getRefusal(damaged), "") << at;
    }
  }
}

TEST(Artifact, AimsTheResultMapsOfVersion1AtResults) {
  auto file = llvm::MemoryBuffer::getFile(BMM_KEPT "/v1-dequantized.bmm");
  std::vector<Plan> plans =
      llvm::cantFail(readArtifact((*file)->getBuffer())).plans;
  const LaunchSpec &launch = plans[0].launches[0];
  std::vector<int64_t> mapped;
  for (const TensorMapSpec &map : launch.tensorMaps)
    mapped.push_back(launch.buffers[map.buffer]);
  // The arguments are the lhs, its scales and the rhs.
  EXPECT_EQ(mapped, (std::vector<int64_t>{0, 2, plans[0].results[0].buffer}));
}

TEST(Artifact, NamesANewerVersion) {
  std::string bytes = writeArtifact({{makePlan()}});
  bytes[8] = 9;
  EXPECT_EQ(getRefusal(bytes), "the artifact has format version 9, but this "
                               "bmm-jit reads versions 1 to 2");
}

TEST(Artifact, RefusesIndicesOutOfRange) {
  std::vector<Plan> plans(5, makePlan());
  plans[4].arguments = {{{{kDLInt, 8, 1}, {}}, {}, 1, Sign(3)}};
  plans[4].results[0].buffer = 1;
  plans[0].nodes[1].a = 1;
  plans[1].launches[0].kernel = 1;
  plans[2].launches[0].buffers = {-1};
  plans[3].results[0].sizes = {2};
  for (const Plan &plan : plans)
    EXPECT_EQ(getRefusal(writeArtifact({{plan}})), "the artifact is malformed");
}
