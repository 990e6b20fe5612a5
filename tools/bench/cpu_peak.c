// Independent chains of multiply-adds in registers, for cpu.py to time.

#if defined(__AVX512F__)
#define BYTES 64
#elif defined(__AVX__)
#define BYTES 32
#else
#define BYTES 16
#endif
#define CHAINS (BYTES == 32 ? 12 : 16)

typedef float Vector __attribute__((vector_size(BYTES)));

volatile Vector source, sink;

// Returns the floating-point operations that it did.
double spin(long steps) {
  Vector factor = source, sums[CHAINS];
  for (int i = 0; i < CHAINS; ++i)
    sums[i] = source;
  for (long step = 0; step < steps; ++step)
#pragma GCC unroll 16
    for (int i = 0; i < CHAINS; ++i)
      sums[i] = sums[i] * factor + factor;
  for (int i = 0; i < CHAINS; ++i)
    sink = sums[i];
  return 2.0 * steps * CHAINS * BYTES / sizeof(float);
}
