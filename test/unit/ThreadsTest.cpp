//===- ThreadsTest.cpp - The pool, and programs on many threads -----------===//

#include "lib/Runtime/Threads.h"
#include "lib/Runtime/Artifact.h"
#include "lib/Runtime/Fork.h"
#include "lib/Runtime/HostLaunch.h"
#include "lib/Runtime/Program.h"

#include <gtest/gtest.h>
#include <latch>
#include <sys/wait.h>
#include <thread>

using namespace bmmjit;
using namespace std::chrono_literals;

static void onThreads(int count, const std::function<void()> &work) {
  std::vector<std::jthread> threads(count);
  for (std::jthread &thread : threads)
    thread = std::jthread(work);
}

/// Counts the runs of each block, by way of its scratch memory.
static void countRuns(int64_t *parameters, int64_t begin, int64_t end,
                      char *scratch) {
  int *runs = llvm::bit_cast<int *>(parameters[0]);
  for (int64_t block = begin; block < end; ++block) {
    *scratch = char(runs[block] + 1);
    runs[block] =
        static_cast<unsigned char>(*static_cast<volatile char *>(scratch));
  }
}

TEST(Threads, EachBlockRunsOnceWhileCallersCompete) {
  setNumThreads(5);
  onThreads(3, [] {
    for (int64_t round = 0; round < 300; ++round) {
      std::vector<int> runs(round * round % 3001);
      auto parameter = llvm::bit_cast<int64_t>(runs.data());
      LaunchSpec spec{.threads = round % 2 ? 1 + round % 7 : 4096,
                      .sharedBytes = 1};
      llvm::cantFail(
          launchOnHost(countRuns, spec, &parameter, std::ssize(runs)));
      ASSERT_EQ(llvm::count(runs, 1), std::ssize(runs));
      // Long enough for the workers to fall asleep.
      std::this_thread::sleep_for(round % 50 ? 0ms : 2ms);
    }
  });
  setNumThreads(0);
}

TEST(Threads, CallsGoOnWhileAProgramDropsItsPlans) {
  // It takes a vector of any length, and launches nothing.
  Plan plan{.target = "cpu",
            .nodes = {{Node::Size, 0, 0}, {Node::Constant, 1, 0}},
            .arguments = {{{{kDLFloat, 32, 1}, {0}}, {1}, 4}}};
  std::unique_ptr<Program> program =
      llvm::cantFail(Program::load(writeArtifact({{plan}})));
  onThreads(4, [&] {
    float data = 0;
    for (int64_t length = 1; length < 10'000; ++length) {
      DLTensor vector{&data, {kDLCPU, 0}, 1, {kDLFloat, 32, 1}, &length};
      ASSERT_EQ(llvm::toString(program->run(vector, {})), "");
    }
  });
}

TEST(Threads, AForkWaitsForThoseThatDelayIt) {
  std::atomic<bool> done = false;
  std::latch begun(1);
  std::jthread other([&] {
    DelayForks delay;
    begun.count_down();
    std::this_thread::sleep_for(50ms);
    done = true;
  });
  begun.wait();
  pid_t child = fork();
  if (!child) {
    DelayForks again;
    _exit(!done);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
