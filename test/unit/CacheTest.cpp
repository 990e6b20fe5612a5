//===- CacheTest.cpp - Each kernel is compiled once -----------------------===//

#include "lib/Cache/DiskCache.h"
#include "lib/Cache/KernelCache.h"
#include "test/unit/Scratch.h"

#include <thread>

using namespace bmmjit;

namespace {

class Cache : public WithScratchCache {
protected:
  std::string get(KernelCache &cache, const std::string &key) {
    auto compile = [&] {
      ++compiles;
      return Binary{.code = "code of " + key};
    };
    return llvm::cantFail(cache.getOrCompile(key, compile))->getBinary().code;
  }

  /// As a new process would.
  std::string getAfresh(const std::string &key) {
    KernelCache cache;
    return get(cache, key);
  }

  std::string getPath(llvm::StringRef key) {
    return DiskCache(folder.c_str()).getPath(key);
  }

  std::atomic<int> compiles = 0;
};

} // namespace

TEST_F(Cache, RacingThreadsAndProcessesCompileOnce) {
  KernelCache shared;
  std::vector<std::jthread> threads(16);
  for (auto [index, thread] : llvm::enumerate(threads))
    thread = std::jthread([&, alone = index % 2] {
      EXPECT_EQ(alone ? getAfresh("a") : get(shared, "a"), "code of a");
    });
  threads.clear();
  EXPECT_EQ(compiles, 1);
}

TEST_F(Cache, ADamagedEntryIsAMissAndIsRepaired) {
  getAfresh("a");
  ASSERT_FALSE(writeFile(getPath("a"), "BMMJIT\r\n"));
  EXPECT_EQ(getAfresh("a"), "code of a");
  EXPECT_EQ(getAfresh("a"), "code of a");
  EXPECT_EQ(compiles, 2);
}

TEST_F(Cache, AnEntryUnderAnotherNameIsAMiss) {
  getAfresh("a");
  ASSERT_FALSE(llvm::sys::fs::rename(getPath("a"), getPath("b")));
  EXPECT_EQ(getAfresh("b"), "code of b");
}

TEST_F(Cache, AFailureIsNotKept) {
  KernelCache cache;
  auto failed =
      cache.getOrCompile("a", [] { return fail(BMM_SYSTEM_FAILURE, "no"); });
  EXPECT_EQ(llvm::toString(failed.takeError()), "no");
  EXPECT_EQ(get(cache, "a"), "code of a");
}

TEST_F(Cache, AFolderThatAnyoneCanWriteToIsNotTrusted) {
  getAfresh("a");
  ASSERT_FALSE(llvm::sys::fs::setPermissions(folder, llvm::sys::fs::all_all));
  testing::internal::CaptureStderr();
  getAfresh("a");
  getAfresh("a");
  EXPECT_EQ(llvm::StringRef(testing::internal::GetCapturedStderr())
                .count("other users"),
            1u);
  EXPECT_EQ(compiles, 3);
}

TEST_F(Cache, KeysTellTheirPartsApart) {
  EXPECT_EQ(KernelCache::getKey({"a", "bc"}), KernelCache::getKey({"a", "bc"}));
  EXPECT_NE(KernelCache::getKey({"a", "bc"}), KernelCache::getKey({"ab", "c"}));
}
