// Runs the tests. With --benchmark, checks and times the kernels at a real model's sizes instead.

#include <iostream>

#include "test/workloads.h"

namespace thoughtloop::test {
namespace {

std::vector<Setting> all_settings() {
  std::vector<Setting> settings;
  for (const KernelSet& set : kernel_sets()) settings.push_back({&set, at::kCPU});
  if (!at::hasCUDA()) return settings;
  settings.push_back({&kernel_sets().front(), at::kCUDA});
  if (has_cuda_kernels()) settings.push_back({&kernel_sets().back(), at::kCUDA});
  return settings;
}

std::string failure_of(const Case& test) {
  seed_everything();
  try {
    test.body();
  } catch (const c10::Error& error) {
    return error.what_without_backtrace();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "";
}

bool run_tests() {
  int count = 0, failures = 0;
  std::cout << "TAP version 14\n";
  for (const Setting& setting : all_settings()) {
    setting.use();
    for (const Case& test : cases()) {
      if (test.is_of_cuda && !cuda_stream(setting.device)) continue;
      const std::string failure = failure_of(test);
      failures += !failure.empty();
      std::cout << (failure.empty() ? "ok " : "not ok ") << ++count << " - " << setting.name()
                << ": " << test.name << (failure.empty() ? "" : ": " + failure) << std::endl;
    }
  }
  std::cout << "1.." << count << "\n";
  return failures == 0;
}

}  // namespace
}  // namespace thoughtloop::test

int main(int count, char** arguments) {
  using namespace thoughtloop::test;
  if (count == 1) return run_tests() ? 0 : 1;
  if (count == 2 && arguments[1] == std::string("--benchmark")) return benchmark() ? 0 : 1;
  std::cerr << "Usage: native_tests [--benchmark]\n";
  return 2;
}
