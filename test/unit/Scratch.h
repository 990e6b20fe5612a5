//===- Scratch.h - A cache folder for one test ------------------*- C++ -*-===//

#ifndef BMM_TEST_UNIT_SCRATCH_H
#define BMM_TEST_UNIT_SCRATCH_H

#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

#include <gtest/gtest.h>

class WithScratchCache : public testing::Test {
protected:
  void SetUp() override {
    ASSERT_FALSE(llvm::sys::fs::createUniqueDirectory("bmm-test", folder));
    setenv("BMM_CACHE_DIR", folder.c_str(), /*replace=*/1);
  }
  void TearDown() override {
    EXPECT_FALSE(llvm::sys::fs::remove_directories(folder));
  }

  llvm::SmallString<128> folder;
};

#endif // BMM_TEST_UNIT_SCRATCH_H
