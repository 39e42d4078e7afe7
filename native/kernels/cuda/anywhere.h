#pragma once

// Marks a function that both the CPU and a GPU can run.
#ifdef __CUDACC__
#define THOUGHTLOOP_ANYWHERE __host__ __device__
#else
#define THOUGHTLOOP_ANYWHERE
#endif
