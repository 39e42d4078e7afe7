#pragma once

// A call of each kernel that has a CUDA form, on random numbers. The tests hold small ones to the
// plain twins, and the benchmark does the same at a real model's sizes, and times them.

#include "test/harness.h"

namespace thoughtloop::test {

enum class Size { kSmall, kReal };

using Run = std::function<std::vector<at::Tensor>()>;

struct Workload {
  const char* name;
  // Makes the inputs on `test_device`, for the current kernel set.
  std::function<Run(Size)> prepare;
  double tolerance;
  // The share of the results that may differ at will, because rounding tipped a choice.
  double tipped = 0;
};

const std::vector<Workload>& workloads();

// The same inputs every time.
Run prepared(const Workload& workload, Size size);

// How far the results are from those of the twin on the CPU, relative to the largest of those.
double gap_to_twin(const Workload& workload, Size size);

// Prints a table for the GPU if there is one, or else the CPU. False if a gap was too large.
bool benchmark();

}  // namespace thoughtloop::test
