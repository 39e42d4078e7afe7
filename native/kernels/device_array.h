#pragma once

#include <span>

#include "kernels/memory.h"

namespace thoughtloop {

// Plain structs or numbers in a device's memory, for a CUDA kernel to read or write.
template <typename Item>
class DeviceArray {
  static_assert(std::is_trivially_copyable_v<Item>);

 public:
  // Uninitialised.
  DeviceArray(int64_t size, at::Device device)
      : bytes_(allocate({size * kItemBytes}, device, at::kByte)) {}

  DeviceArray(std::span<const Item> items, at::Device device)
      : DeviceArray(std::ssize(items), at::kCPU) {
    std::ranges::copy(items, data());
    bytes_ = upload(bytes_, device);
  }

  Item* data() const { return static_cast<Item*>(bytes_.data_ptr()); }
  int64_t size() const { return bytes_.numel() / kItemBytes; }

  // Waits for the device.
  std::vector<Item> download() const {
    const auto host = bytes_.to(at::Device(at::kCPU));
    const auto* first = static_cast<const Item*>(host.const_data_ptr());
    return {first, first + size()};
  }

 private:
  static constexpr int64_t kItemBytes = sizeof(Item);

  at::Tensor bytes_;
};

}  // namespace thoughtloop
