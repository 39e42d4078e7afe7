#pragma once

// A test runner that prints TAP and needs no Node, so it runs wherever LibTorch does.

#include <ATen/ATen.h>

#include <random>

#include "kernels/dispatch.h"

namespace thoughtloop::test {

struct Case {
  const char* name;
  void (*body)();
};

inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

// Each test runs once under each kernel set that this CPU has.
#define TEST(name)                                                        \
  void name();                                                            \
  const bool name##_is_listed = (cases().push_back({#name, name}), true); \
  void name()

#define EXPECT(condition) TORCH_CHECK(condition, __FILE__, ":", __LINE__, ": ", #condition)

// Within `tolerance` of the largest expected number.
#define EXPECT_CLOSE(actual, expected, tolerance) \
  expect_close(actual, expected, tolerance, c10::str(__FILE__, ":", __LINE__))

inline void expect_close(const at::Tensor& actual, const at::Tensor& expected, double tolerance,
                         const std::string& where) {
  TORCH_CHECK(actual.sizes() == expected.sizes(), where, ": shape ", actual.sizes(), ", expected ",
              expected.sizes());
  const double scale = expected.abs().max().item<double>();
  const double error = (actual.cpu() - expected.cpu()).abs().max().item<double>();
  TORCH_CHECK(scale > 0 && error <= tolerance * scale, where, ": off by ", error, " of ", scale);
}

template <typename Work>
bool throws(const Work& work, const std::string& message) {
  try {
    work();
  } catch (const c10::Error& error) {
    return std::string(error.what_without_backtrace()).find(message) != std::string::npos;
  }
  return false;
}

// Runs `work` on the plain twins.
template <typename Work>
auto by_reference(const Work& work) {
  struct Restore {
    const KernelSet& set = kernel_set();
    ~Restore() { use_kernel_set(set); }
  } restore;
  use_kernel_set(kernel_sets().front());
  return work();
}

// Seeded again before each test, as is ATen's generator.
inline std::mt19937 randomness;

inline int64_t between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(randomness() % (most - least + 1));
}

}  // namespace thoughtloop::test
