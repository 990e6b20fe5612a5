//===- ReferenceTest.cpp - The interpreter against known values -----------===//

#include "lib/Compiler/Compilation.h"
#include "lib/Reference/Compare.h"
#include "lib/Reference/Interpreter.h"
#include "llvm/Support/FormatVariadic.h"

#include <gtest/gtest.h>

using namespace bmmjit;
using reference::Tensor;

/// The one result of a function of no arguments.
static std::vector<double> evaluate(const std::string &type,
                                    const std::string &body) {
  Source source{"func.func @f() -> " + type + " {\n" + body +
                "\nreturn %r : " + type + "}"};
  Compilation compilation = llvm::cantFail(Compilation::start(source));
  std::vector<double> values;
  auto results = reference::interpret(compilation.getFunction(), {});
  for (reference::Scalar scalar : results->front().data)
    values.push_back(scalar.real);
  return values;
}

TEST(Reference, BroadcastsAndTransposesFactors) {
  EXPECT_EQ(evaluate("tensor<2x1x2xf32>", R"(
      %a = arith.constant dense<[[[1., 2.]], [[3., 4.]]]> : tensor<2x1x2xf32>
      %b = arith.constant dense<[[1., 10.], [100., 1000.]]> : tensor<2x2xf32>
      %r = bmm.batch_matmul %a, transposed %b
          : tensor<2x1x2xf32>, tensor<2x2xf32> -> tensor<2x1x2xf32>)"),
            (std::vector<double>{21, 2100, 43, 4300}));
}

TEST(Reference, RoundsASumOnce) {
  // 256 + 1 is no bf16, but 256 + 1 + 1 is.
  EXPECT_EQ(evaluate("tensor<1x1xbf16>", R"(
      %a = arith.constant dense<[[16., 1., 1.]]> : tensor<1x3xbf16>
      %r = bmm.matmul %a, transposed %a
          : tensor<1x3xbf16>, tensor<1x3xbf16> -> tensor<1x1xbf16>)"),
            std::vector<double>{258});
}

TEST(Reference, RoundsACastOnce) {
  // Each lies just past a tie, and the nearest f32, or f64, is that tie.
  auto cast = [](const char *op, const char *value, const char *from,
                 const char *to) {
    return evaluate(llvm::formatv("tensor<{0}>", to).str(),
                    llvm::formatv(R"(
      %r = bmm.pointwise() : () -> tensor<{3}> {{
        %x = arith.constant {1} : {2}
        %y = arith.{0} %x : {2} to {3}
        bmm.yield %y : {3}
      })",
                                  op, value, from, to)
                        .str())[0];
  };
  EXPECT_EQ(cast("truncf", "1.000488281251", "f64", "f16"), 1 + 0x1p-10);
  EXPECT_EQ(cast("sitofp", "0x40400001", "i32", "bf16"), 0x1p30 + 0x1p23);
  EXPECT_EQ(cast("uitofp", "0x4000004000000001", "i64", "f32"),
            0x1p62 + 0x1p39);
}

TEST(Reference, ComparisonNamesTheWrongElement) {
  mlir::MLIRContext context;
  Tensor expected(mlir::Float32Type::get(&context), {2, 3});
  llvm::fill(expected.data, reference::Scalar{.real = 1});
  EXPECT_EQ(compare(expected, expected, 1e-5).complaint, "");
  for (double wrong : {1.001, double(NAN), double(INFINITY)}) {
    Tensor actual = expected;
    actual.data[5].real = wrong;
    EXPECT_TRUE(compare(actual, expected, 1e-5)
                    .complaint.starts_with("element [1, 2] is"));
  }
}
