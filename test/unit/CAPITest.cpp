//===- CAPITest.cpp - The C API, as a caller sees it ----------------------===//

#include "bmm/bmm.h"
#include "test/unit/Scratch.h"

#include <array>

constexpr std::string_view kSquare = R"(
  func.func @square(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
    %0 = bmm.matmul %a, %a : tensor<2x2xf32>, tensor<2x2xf32> -> tensor<2x2xf32>
    return %0 : tensor<2x2xf32>
  })";

using Matrix = std::array<float, 4>;

static void *giveContext(void *context, int32_t, DLDevice, DLDataType, int32_t,
                         const int64_t *) {
  return context;
}

static std::pair<int, std::string> consume(BmmError *error) {
  if (!error)
    return {};
  std::pair<int, std::string> seen(bmmErrorGetKind(error),
                                   bmmErrorGetMessage(error));
  bmmErrorDestroy(error);
  return seen;
}

namespace {

class CAPI : public WithScratchCache {
protected:
  void SetUp() override {
    WithScratchCache::SetUp();
    ASSERT_EQ(bmmProgramCompile(kSquare.data(), kSquare.size(), "square.mlir",
                                nullptr, 0, &program),
              nullptr);
  }
  ~CAPI() override { bmmProgramDestroy(program); }

  std::pair<int, std::string> run(void *memory) {
    return consume(
        bmmProgramRun(program, &argument, 1, nullptr, giveContext, memory));
  }

  BmmProgram *program = nullptr;
  alignas(16) Matrix input = {1, 2, 3, 4}, output = {};
  int64_t shape[2] = {2, 2};
  DLTensor argument = {input.data(), {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape};
};

} // namespace

TEST_F(CAPI, RunsAndThenFindsItsPlan) {
  EXPECT_EQ(run(output.data()).second, "");
  EXPECT_EQ(output, (Matrix{7, 10, 15, 22}));
  uint64_t hits = bmmGetCount(BMM_MEMORY_HITS),
           compiles = bmmGetCount(BMM_COMPILES);
  run(output.data());
  EXPECT_EQ(bmmGetCount(BMM_MEMORY_HITS), hits + 1);
  EXPECT_EQ(bmmGetCount(BMM_COMPILES), compiles);
}

TEST_F(CAPI, TakesNegativeStridesAndAByteOffset) {
  int64_t strides[] = {-2, 1};
  argument.strides = strides;
  argument.byte_offset = 2 * sizeof(float);
  run(output.data());
  EXPECT_EQ(output, (Matrix{13, 20, 5, 8}));
}

TEST_F(CAPI, ReportsTheAllocatorsFailureAndGoesOn) {
  EXPECT_EQ(run(nullptr).first, BMM_OUT_OF_MEMORY);
  EXPECT_EQ(run(&output[1]).second,
            "the allocator's memory is not aligned to 16 bytes");
  EXPECT_EQ(run(output.data()).first, 0);
}

TEST_F(CAPI, RefusesAnUnknownDevice) {
  argument.device.device_type = kDLMetal;
  EXPECT_EQ(run(output.data()).first, BMM_INVALID_ARGUMENT);
}

TEST_F(CAPI, ABadProgramIsAnErrorAndNoProgram) {
  BmmProgram *bad = program;
  auto [kind, message] =
      consume(bmmProgramCompile("what", 4, "bad.mlir", nullptr, 0, &bad));
  EXPECT_EQ(kind, BMM_INVALID_PROGRAM);
  EXPECT_TRUE(message.starts_with("bad.mlir:1:1: error:")) << message;
  EXPECT_EQ(bad, nullptr);
}
