#include <ATen/CPUGeneratorImpl.h>

#include <iostream>

#include "test/harness.h"

int main() {
  using namespace thoughtloop;
  int count = 0, failures = 0;
  std::cout << "TAP version 14\n";
  for (const KernelSet& set : kernel_sets()) {
    use_kernel_set(set);
    for (const auto& [name, body] : test::cases()) {
      test::randomness.seed(1);
      at::Generator(at::detail::getDefaultCPUGenerator()).set_current_seed(1);
      std::string failure;
      try {
        body();
      } catch (const c10::Error& error) {
        failure = error.what_without_backtrace();
      }
      failures += !failure.empty();
      std::cout << (failure.empty() ? "ok " : "not ok ") << ++count << " - " << set.name << ": "
                << name << (failure.empty() ? "" : ": " + failure) << std::endl;
    }
  }
  std::cout << "1.." << count << "\n";
  return failures == 0 ? 0 : 1;
}
