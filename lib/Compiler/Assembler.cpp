//===- Assembler.cpp - From PTX to a cubin --------------------------------===//

#include "lib/Compiler/Assembler.h"

#include "llvm/ADT/ScopeExit.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Program.h"

#include <mutex>

using namespace bmmjit;
using namespace llvm;

static std::mutex addedMutex;
static std::vector<std::string> added;

void bmmjit::addAssembler(StringRef path) {
  std::lock_guard lock(addedMutex);
  if (!is_contained(added, path))
    added.push_back(path.str());
}

static std::vector<std::string> listPlaces() {
  if (StringRef chosen = getEnvironment("BMM_PTXAS"); !chosen.empty())
    return {chosen.str()};
  std::unique_lock lock(addedMutex);
  std::vector<std::string> places = added;
  lock.unlock();
  for (StringRef home :
       {getEnvironment("CUDA_HOME"), StringRef("/usr/local/cuda")})
    if (!home.empty())
      places.push_back((home + "/bin/ptxas").str());
  if (ErrorOr<std::string> onPath = sys::findProgramByName("ptxas"))
    places.push_back(*onPath);
  return places;
}

Assemblers::Assemblers() {
  // Asking each for its version would cost more than a cache hit may.
  for (const std::string &path : listPlaces()) {
    sys::fs::file_status status;
    if (is_contained(programs, path) || sys::fs::status(path, status))
      continue;
    if (programs.empty())
      identity = formatv("{0} {1}", status.getSize(),
                         sys::toTimeT(status.getLastModificationTime()));
    programs.push_back(path);
  }
}

static std::string readOrEmpty(const Twine &path) {
  auto file = MemoryBuffer::getFile(path);
  return file ? (*file)->getBuffer().str() : "";
}

Expected<std::string> Assemblers::assemble(StringRef ptx,
                                           StringRef architecture) const {
  if (programs.empty())
    return fail(BMM_SYSTEM_FAILURE,
                "no ptxas was found; BMM_PTXAS can name one, such as the CUDA "
                "toolkit's, or the one in PyTorch's torch/bin");
  SmallString<128> folder;
  if (std::error_code error = sys::fs::createUniqueDirectory("bmm-jit", folder))
    return fail(BMM_SYSTEM_FAILURE, "no temporary folder for ptxas: {0}",
                error.message());
  scope_exit cleanUp([&] { (void)sys::fs::remove_directories(folder); });
  std::string input = (folder + "/kernel.ptx").str(),
              output = (folder + "/kernel.cubin").str(),
              notes = (folder + "/notes").str();
  if (std::error_code error = writeFile(input, ptx))
    return fail(BMM_SYSTEM_FAILURE, "cannot write {0}: {1}", input,
                error.message());

  std::string complaints;
  for (const std::string &program : programs) {
    std::string problem;
    int status = sys::ExecuteAndWait(
        program, {program, "-v", "-arch", architecture, "-o", output, input},
        std::nullopt, {StringRef(), StringRef(notes), StringRef(notes)}, 0, 0,
        &problem);
    std::string report = program + ": " + problem + readOrEmpty(notes);
    if (status == 0) {
      log(StringRef(report).trim());
      return readOrEmpty(output);
    }
    complaints += report;
  }
  return fail(BMM_SYSTEM_FAILURE, "cannot assemble for {0}: {1}", architecture,
              StringRef(complaints).trim());
}
