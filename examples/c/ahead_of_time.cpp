// Runs the artifact of product.mlir on the CPU, with the runtime library alone.

#include <bmm/bmm.hpp>

#include <fstream>
#include <iostream>
#include <map>
#include <sstream>

int main(int argc, char **argv) try {
  std::stringstream artifact;
  artifact << std::ifstream(argc > 1 ? argv[1] : "product.bmm").rdbuf();
  bmm::Program program = bmm::Program::load(artifact.str());

  // An artifact takes dense tensors that are aligned to 16 bytes.
  alignas(16) float data[] = {1, 2, 3, 4};
  int64_t shape[] = {2, 2};
  DLTensor a = {data, {kDLCPU, 0}, 2, {kDLFloat, 32, 1}, shape, nullptr, 0};

  std::map<int32_t, std::vector<float>> memory;
  program.run({a, a}, /*stream=*/nullptr, [&](const bmm::Request &request) {
    memory[request.index].resize((request.getBytes() + 3) / sizeof(float));
    return memory[request.index].data();
  });
  for (float value : memory[0])
    std::cout << value << ' ';
  std::cout << '\n';
} catch (const bmm::Error &error) {
  std::cerr << error.what() << '\n';
  return 1;
}
