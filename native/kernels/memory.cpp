#include "kernels/memory.h"

#include <ATen/EmptyTensor.h>
#include <sys/mman.h>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include <map>
#include <mutex>

#include "kernels/gpu.h"
#include "kernels/threads.h"

namespace thoughtloop {
namespace {

// To AddressSanitizer the arena is one block, within which no overrun would show.
#ifdef THOUGHTLOOP_SANITIZED
constexpr bool kIsSanitized = true;
#else
constexpr bool kIsSanitized = false;
#endif

// To macOS, MADV_DONTNEED is only a hint about which pages to swap out first.
#ifdef __APPLE__
constexpr int kRelease = MADV_FREE;
#else
constexpr int kRelease = MADV_DONTNEED;
#endif

constexpr size_t kAlignment = 128;
constexpr size_t kHugePage = size_t{2} << 20;
constexpr size_t kRegion = size_t{1} << 30;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

// First fit with coalescing, so that the pages ever touched stay close to the most ever in use.
class Arena final : public c10::Allocator {
 public:
  // Never destroyed: a tensor may be freed while the process exits.
  static Arena& instance() {
    static auto* arena = new Arena;
    return *arena;
  }

  c10::DataPtr allocate(size_t bytes) override {
    const size_t size = round_up(std::max<size_t>(bytes, 1), kAlignment);
    const std::lock_guard lock(mutex_);
    const auto hole = find_hole(size);
    const auto [address, room] = *hole;
    holes_.erase(hole);
    if (room > size) holes_.emplace(address + size, room - size);
    used_.emplace(address, size);
    return {address, address, [](void* start) { instance().free(static_cast<char*>(start)); },
            at::kCPU};
  }

  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

  void release() {
    const std::lock_guard lock(mutex_);
    for (const auto& [address, size] : holes_) {
      const auto start = reinterpret_cast<uintptr_t>(address);
      const uintptr_t first = round_up(start, kHugePage);
      const uintptr_t last = (start + size) / kHugePage * kHugePage;
      if (first < last) madvise(address + (first - start), last - first, kRelease);
    }
  }

 private:
  using Holes = std::map<char*, size_t>;
  using Region = std::pair<char*, char*>;

  // The oldest region first, as its pages are touched already. A new one tends to lie below it.
  Holes::iterator find_hole(size_t size) {
    for (const auto& [start, end] : regions_) {
      for (auto hole = holes_.lower_bound(start); hole != holes_.end() && hole->first < end;
           ++hole) {
        if (hole->second >= size) return hole;
      }
    }
    return map_region(size);
  }

  Holes::iterator map_region(size_t at_least) {
    const size_t size = round_up(at_least, kRegion);
    void* start = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    TORCH_CHECK(start != MAP_FAILED, "Out of memory: the system refused ", size >> 20,
                " MB. Use a smaller model or shorter sequences.");
#ifdef MADV_HUGEPAGE
    madvise(start, size, MADV_HUGEPAGE);
#endif
    char* first = static_cast<char*>(start);
    regions_.emplace_back(first, first + size);
    return holes_.emplace(first, size).first;
  }

  void free(char* address) {
    const std::lock_guard lock(mutex_);
    const auto hole = holes_.emplace(address, used_.extract(address).mapped()).first;
    join_next(hole);
    if (hole != holes_.begin()) join_next(std::prev(hole));
  }

  void join_next(Holes::iterator hole) {
    const auto next = std::next(hole);
    if (next == holes_.end() || hole->first + hole->second != next->first) return;
    // Joined, two regions would be filled from the lower one, which is the newer and less touched.
    if (std::ranges::count(regions_, next->first, &Region::first) > 0) return;
    hole->second += next->second;
    holes_.erase(next);
  }

  std::mutex mutex_;
  std::vector<Region> regions_;
  Holes holes_;
  std::unordered_map<char*, size_t> used_;
};

}  // namespace

at::Tensor allocate(at::IntArrayRef sizes, at::Device device, at::ScalarType dtype) {
  if (!device.is_cpu() || kIsSanitized) return at::empty(sizes, at::device(device).dtype(dtype));
  return at::detail::empty_generic(sizes, &Arena::instance(),
                                   c10::DispatchKeySet(c10::DispatchKey::CPU), dtype, std::nullopt);
}

at::Tensor zeros(at::IntArrayRef sizes, at::Device device, at::ScalarType dtype) {
  auto tensor = allocate(sizes, device, dtype);
  by_rows([](const at::Tensor& part) { part.zero_(); }, tensor.view(-1));
  return tensor;
}

void copy_into(const at::Tensor& to, const at::Tensor& from) {
  by_rows([](const at::Tensor& part, const at::Tensor& source) { part.copy_(source); }, to, from);
}

at::Tensor copied(const at::Tensor& tensor) {
  auto copy = allocate(tensor.sizes(), tensor.device(), tensor.scalar_type());
  copy_into(copy, tensor);
  return copy;
}

at::Tensor select_rows(const at::Tensor& matrix, const at::Tensor& rows) {
  auto selected = allocate({rows.size(0), matrix.size(1)}, matrix.device(), matrix.scalar_type());
  by_rows(
      [&](at::Tensor part, const at::Tensor& own) { at::index_select_out(part, matrix, 0, own); },
      selected, rows);
  return selected;
}

void release_unused_memory() {
  Arena::instance().release();
#ifdef __GLIBC__
  malloc_trim(0);
#endif
  gpu_of(default_gpu()).release_unused_memory();
}

}  // namespace thoughtloop
