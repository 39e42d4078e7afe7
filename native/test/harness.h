#pragma once

// A test runner that prints TAP and needs no Node, so it runs wherever LibTorch does.

#include <ATen/ATen.h>
#include <ATen/CPUGeneratorImpl.h>

#include <random>

#include "kernels/dispatch.h"

namespace thoughtloop::test {

struct Case {
  const char* name;
  void (*body)();
  bool is_of_cuda;
};

inline std::vector<Case>& cases() {
  static std::vector<Case> all;
  return all;
}

// Where engines and workloads are put. A test that makes its own tensors stays on the CPU.
inline at::Device test_device = at::kCPU;

struct Setting {
  void use() const {
    use_kernel_set(*set);
    test_device = device;
  }

  std::string name() const {
    if (device.is_cpu()) return set->name;
    return has_cuda_kernels() && set->name != "reference" ? "cuda" : "reference on cuda";
  }

  const KernelSet* set;
  at::Device device;
};

#define LISTED_TEST(name, is_of_cuda)                                                 \
  void name();                                                                        \
  const bool name##_is_listed = (cases().push_back({#name, name, is_of_cuda}), true); \
  void name()

// Runs under each kernel set that this CPU has, and on a GPU with and without the CUDA kernels.
#define TEST(name) LISTED_TEST(name, false)

// Of what only the CUDA kernels promise, on a GPU or emulated.
#define CUDA_TEST(name) LISTED_TEST(name, true)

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

// Runs `work` on the plain twins, on the CPU.
template <typename Work>
auto by_reference(const Work& work) {
  struct Restore {
    const Setting before{&kernel_set(), test_device};
    ~Restore() { before.use(); }
  } restore;
  Setting{&kernel_sets().front(), at::kCPU}.use();
  return work();
}

inline std::mt19937 randomness;

inline void seed_everything() {
  randomness.seed(1);
  at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(1);
}

inline int64_t between(int64_t least, int64_t most) {
  return least + static_cast<int64_t>(randomness() % (most - least + 1));
}

}  // namespace thoughtloop::test
