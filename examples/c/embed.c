// embed MODEL.bmm ID... prints the embedding of a sentence's token ids. It runs
// what examples/export_minilm.py writes, with the runtime library alone.

#include <bmm/bmm.h>

#include <stdio.h>
#include <stdlib.h>

struct Memory {
  float *embedding;
  size_t length;
  void *workspace;
};

static void *allocate(void *context, int32_t index, DLDevice device,
                      DLDataType dtype, int32_t ndim, const int64_t *shape) {
  struct Memory *memory = context;
  size_t length = (size_t)shape[ndim - 1];
  void *data = aligned_alloc(64, (length * dtype.bits / 8 + 63) / 64 * 64);
  if (index == BMM_WORKSPACE)
    return memory->workspace = data;
  memory->length = length;
  return memory->embedding = data;
}

static void check(BmmError *error) {
  if (!error)
    return;
  fprintf(stderr, "embed: %s\n", bmmErrorGetMessage(error));
  exit(1);
}

static BmmProgram *load(const char *path) {
  FILE *file = fopen(path, "rb");
  long size = file && !fseek(file, 0, SEEK_END) ? ftell(file) : -1;
  char *bytes = size > 0 ? malloc((size_t)size) : NULL;
  if (!bytes || fseek(file, 0, SEEK_SET) ||
      !fread(bytes, (size_t)size, 1, file)) {
    fprintf(stderr, "embed: cannot read %s\n", path);
    exit(1);
  }
  fclose(file);
  BmmProgram *program = NULL;
  check(bmmProgramLoad(bytes, (size_t)size, &program));
  free(bytes);
  return program;
}

int main(int argc, char **argv) {
  if (argc < 3) {
    fputs("usage: embed MODEL.bmm ID...\n", stderr);
    return 2;
  }
  int64_t shape[] = {1, argc - 2}, *ids = calloc((size_t)argc, sizeof *ids);
  for (int index = 2; index < argc; ++index)
    ids[index - 2] = strtoll(argv[index], NULL, 10);
  DLTensor input = {ids, {kDLCPU, 0}, 2, {kDLInt, 64, 1}, shape, NULL, 0};

  BmmProgram *program = load(argv[1]);
  struct Memory memory = {0};
  check(bmmProgramRun(program, &input, 1, NULL, allocate, &memory));
  for (size_t index = 0; index < memory.length; ++index)
    printf("%.6f\n", memory.embedding[index]);
  free(memory.embedding);
  free(memory.workspace);
  free(ids);
  bmmProgramDestroy(program);
  return 0;
}
