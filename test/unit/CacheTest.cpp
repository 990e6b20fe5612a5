//===- CacheTest.cpp - Each kernel is compiled once -----------------------===//

#include "lib/Cache/DiskCache.h"
#include "lib/Cache/KernelCache.h"
#include "test/unit/Scratch.h"

#include <filesystem>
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

  /// Makes a file look as if it was last used that many hours ago.
  static void age(const std::string &path, int hours) {
    std::filesystem::last_write_time(path, std::chrono::file_clock::now() -
                                               std::chrono::hours(hours));
  }

  const std::string a = KernelCache::getKey({"a"}),
                    b = KernelCache::getKey({"b"}),
                    c = KernelCache::getKey({"c"});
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

TEST_F(Cache, MemoryKeepsTheMostRecentlyUsedAndSparesWhatIsHeld) {
  KernelCache cache(/*maxBytes=*/2'500'000);
  auto fetch = [&](llvm::StringRef key) -> std::weak_ptr<Kernel> {
    return llvm::cantFail(cache.getOrCompile(
        key, [] { return Binary{.ptx = std::string(1'000'000, ' ')}; }));
  };
  std::weak_ptr first = fetch(a), second = fetch(b);
  fetch(a);
  std::shared_ptr held = fetch(c).lock();
  EXPECT_FALSE(first.expired());
  EXPECT_TRUE(second.expired());
  fetch("d");
  fetch("e");
  EXPECT_TRUE(first.expired());
  EXPECT_EQ(held.use_count(), 1);
}

TEST_F(Cache, ThreadsAreRightWhileMemoryEvicts) {
  KernelCache cache(/*maxBytes=*/1000);
  std::vector<std::jthread> threads(4);
  for (auto [index, thread] : llvm::enumerate(threads))
    thread = std::jthread([&, step = index + 1] {
      for (size_t round = 0; round < 200; ++round) {
        std::string key = std::to_string(round * step % 7);
        ASSERT_EQ(get(cache, key), "code of " + key);
      }
    });
  threads.clear();
  EXPECT_EQ(compiles, 7);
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

TEST_F(Cache, AStoreEvictsTheLeastRecentlyUsed) {
  getAfresh(a);
  getAfresh(b);
  age(getPath(a), 2);
  age(getPath(b), 1);
  uint64_t bytes = DiskCache(folder.c_str()).getUsage().bytes;
  setenv("BMM_CACHE_SIZE", std::to_string(bytes).c_str(), /*replace=*/1);
  getAfresh(a);
  getAfresh(c);
  unsetenv("BMM_CACHE_SIZE");
  EXPECT_TRUE(llvm::sys::fs::exists(getPath(a)));
  EXPECT_FALSE(llvm::sys::fs::exists(getPath(b)));
  EXPECT_TRUE(llvm::sys::fs::exists(getPath(c)));
}

TEST_F(Cache, PruningSparesOtherFilesAndDraftsInProgress) {
  getAfresh(a);
  std::string other = getPath("model"), fresh = getPath(b) + ".0123abcd",
              abandoned = getPath(c) + ".0123abcd";
  for (const std::string &path : {other, fresh, abandoned})
    ASSERT_FALSE(writeFile(path, "bytes"));
  age(other, 2);
  age(abandoned, 2);
  llvm::cantFail(DiskCache(folder.c_str()).prune(0));
  EXPECT_FALSE(llvm::sys::fs::exists(getPath(a)));
  EXPECT_FALSE(llvm::sys::fs::exists(abandoned));
  EXPECT_TRUE(llvm::sys::fs::exists(other));
  EXPECT_TRUE(llvm::sys::fs::exists(fresh));
}

TEST_F(Cache, ReadersAreRightWhileAnotherPrunes) {
  std::jthread pruner([&](const std::stop_token &stop) {
    while (!stop.stop_requested())
      llvm::cantFail(DiskCache(folder.c_str()).prune(0));
  });
  for (int round = 0; round < 500; ++round)
    ASSERT_EQ(getAfresh(a), "code of " + a);
}

TEST_F(Cache, TheLimitTakesUnits) {
  for (auto [setting, bytes] : {std::pair<const char *, uint64_t>("0", 0),
                                {"12", 12},
                                {"3k", 3 << 10},
                                {"500M", 500 << 20},
                                {"8G", 8ull << 30},
                                {"99999999999999G", UINT64_MAX},
                                {"lots", 256 << 20}}) {
    setenv("BMM_CACHE_SIZE", setting, /*replace=*/1);
    EXPECT_EQ(DiskCache::getDefaultLimit(), bytes) << setting;
  }
  unsetenv("BMM_CACHE_SIZE");
}

TEST_F(Cache, KeysTellTheirPartsApart) {
  EXPECT_EQ(KernelCache::getKey({"a", "bc"}), KernelCache::getKey({"a", "bc"}));
  EXPECT_NE(KernelCache::getKey({"a", "bc"}), KernelCache::getKey({"ab", "c"}));
}
