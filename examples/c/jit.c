/* Compiles a product, and runs it on the CPU. */

#include <bmm/bmm.h>
#include <stdio.h>
#include <stdlib.h>

static const char source[] =
    "func.func @main(%a: tensor<?x3xf32>) -> tensor<?x?xf32> {\n"
    "  %c = bmm.matmul %a, transposed %a\n"
    "      : tensor<?x3xf32>, tensor<?x3xf32> -> tensor<?x?xf32>\n"
    "  return %c : tensor<?x?xf32>\n"
    "}";

struct Memory {
  void *result, *workspace;
};

static void *allocate(void *context, int32_t index, DLDevice device,
                      DLDataType dtype, int32_t ndim, const int64_t *shape) {
  struct Memory *memory = context;
  size_t bytes = dtype.bits / 8;
  for (int32_t dim = 0; dim < ndim; ++dim)
    bytes *= (size_t)shape[dim];
  void **slot = index == BMM_WORKSPACE ? &memory->workspace : &memory->result;
  return *slot = aligned_alloc(16, (bytes + 15) / 16 * 16);
}

static void check(BmmError *error) {
  if (!error)
    return;
  fprintf(stderr, "%s\n", bmmErrorGetMessage(error));
  bmmErrorDestroy(error);
  exit(EXIT_FAILURE);
}

int main(void) {
  BmmProgram *program;
  check(bmmProgramCompile(source, sizeof source - 1, "gram.mlir", NULL, 0,
                          &program));

  float data[] = {1, 2, 3, 4, 5, 6};
  int64_t shape[] = {2, 3};
  DLTensor a = {.data = data,
                .device = {kDLCPU, 0},
                .ndim = 2,
                .dtype = {kDLFloat, 32, 1},
                .shape = shape};
  struct Memory memory = {NULL, NULL};
  check(bmmProgramRun(program, &a, 1, /*stream=*/NULL, allocate, &memory));

  const float *c = memory.result;
  printf("%g %g %g %g\n", c[0], c[1], c[2], c[3]);
  free(memory.result);
  free(memory.workspace);
  bmmProgramDestroy(program);
  return 0;
}
