#include "kernels/memory.h"

#include "test/harness.h"

namespace thoughtloop::test {

// A sanitized build has no arena.
#ifndef THOUGHTLOOP_SANITIZED
TEST_IF(the_same_work_gets_the_same_pages_however_many_regions_it_takes,
        kernel_set().name == "baseline") {
  // The pages are never touched, so this takes no memory.
  const auto addresses = [] {
    std::vector<at::Tensor> held;
    std::vector<void*> starts;
    for (int count = 0; count < 40; ++count)
      starts.push_back(held.emplace_back(allocate({100 << 20}, at::kCPU, at::kByte)).data_ptr());
    return starts;
  };
  const auto first = addresses();
  EXPECT(addresses() == first);
}
#endif

}  // namespace thoughtloop::test
