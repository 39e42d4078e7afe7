#include "kernels/kv_block.h"

#include "kernels/cuda/slot.h"
#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {
namespace {

void store_reference(const AttentionLayout& layout, int64_t layer, const at::Tensor& keys,
                     const at::Tensor& values) {
  int64_t row = 0;
  for (const auto& [block, offset, length] : layout.writes) {
    const auto heads = [&, rows = length](const at::Tensor& from) {
      return from.narrow(0, row, rows)
          .unflatten(1, {-1, layout.writes[0].block->layer(layer).head_dim});
    };
    block->keys(layer).narrow(2, offset, length).copy_(heads(keys).permute({1, 2, 0}));
    block->values(layer).narrow(1, offset, length).copy_(heads(values).transpose(0, 1));
    row += length;
  }
}

std::vector<cuda::Slot> slots_written(const AttentionLayout& layout) {
  std::vector<cuda::Slot> slots;
  for (const auto& [block, offset, length] : layout.writes) {
    for (cuda::Slot slot = block->slot(offset); slot.index < offset + length; ++slot.index)
      slots.push_back(slot);
  }
  return slots;
}

void store_by_cuda(const AttentionLayout& layout, int64_t layer, const at::Tensor& keys,
                   const at::Tensor& values, cuda::Stream stream) {
  auto& writes = layout.uploaded.writes;
  if (!writes) writes.emplace(slots_written(layout), keys.device());
  cuda::launch(
      cuda::KvStore{layout.writes[0].block->layer(layer), writes->data(), writes->size(),
                    Rows(keys).first, keys.stride(0), Rows(values).first, values.stride(0)},
      stream);
}

}  // namespace

KvBlock::KvBlock(const KvShape& shape, int64_t slots, at::Device device)
    : shape_(shape), slots_(slots) {
  if (shape.dtype == at::kBFloat16) {
    pool = std::make_shared<KvPool>(shape, slots, device);
    runs = pool->take(slots);
    return;
  }
  // An odd number of cache lines between a key's dimensions keeps them out of one cache set.
  const int64_t key_stride = slots > 64 ? (divide_up(slots, 16) | 1) * 16 : slots;
  const int64_t words = shape.width / shape.numbers_per_word();
  keys_ = allocate({words, key_stride}, device);
  values_ = allocate({words * slots}, device);
}

KvBlock::KvBlock(const KvShape& shape, int64_t slots, std::shared_ptr<KvPool> shared_pool)
    : pool(std::move(shared_pool)), runs(pool->take(slots)), shape_(shape), slots_(slots) {}

KvBlock::~KvBlock() {
  for (const SlotRun run : runs) pool->give_back(run);
}

std::vector<SlotRun> slot_runs(const KvRange& range) {
  std::vector<SlotRun> within;
  int64_t start = 0;
  for (const auto [first, count] : range.block->runs) {
    const int64_t from = std::max(start, range.offset);
    const int64_t to = std::min(start + count, range.offset + range.length);
    if (from < to) within.push_back({first + from - start, to - from});
    start += count;
  }
  return within;
}

void append_slots(const KvRange& range, int64_t shift, std::vector<int32_t>& slots) {
  for (const auto [first, count] : slot_runs(range)) {
    for (int64_t slot = first; slot < first + count; ++slot)
      slots.push_back(static_cast<int32_t>(shift + slot));
  }
}

std::vector<int32_t> write_slots(const AttentionLayout& layout) {
  std::vector<int32_t> slots;
  for (const KvRange& range : layout.writes) append_slots(range, 0, slots);
  return slots;
}

cuda::Slot KvBlock::slot(int64_t index) const {
  return {keys_.data_ptr<float>(), values_.data_ptr<float>(), static_cast<int32_t>(index),
          static_cast<int32_t>(keys_.size(1)), static_cast<int32_t>(slots_)};
}

at::Tensor KvBlock::keys(int64_t index) const {
  return shape_.part_of(keys_, index, 1)
      .narrow(1, 0, slots_)
      .unflatten(0, {layer(index).heads, -1});
}

at::Tensor KvBlock::values(int64_t index) const {
  return shape_.part_of(values_, index, slots_).view({layer(index).heads, slots_, -1});
}

at::Tensor KvBlock::grads(int64_t index) const {
  at::Tensor& sums = grads_[index];
  if (!sums.defined()) {
    sums = zeros({slots_, 2 * layer(index).heads * layer(index).head_dim},
                 (pool ? pool->storage : keys_).device());
  }
  return sums;
}

at::Tensor KvBlock::take_grads(int64_t index) {
  auto sums = grads(index);
  grads_.erase(index);
  return sums;
}

void store_keys_and_values(const AttentionLayout& layout, int64_t layer, const at::Tensor& keys,
                           const at::Tensor& values) {
  if (const auto stream = cuda_stream(keys.device(), FastPath::kFloat32Attention)) {
    return store_by_cuda(layout, layer, keys, values, *stream);
  }
  const auto* kernels = fast_kernels(keys.device());
  if (!kernels) return store_reference(layout, layer, keys, values);
  const KvBlock& block = *layout.writes[0].block;
  const cuda::KvLayer kv = block.layer_in_words(layer);
  const auto slots = slots_written(layout);
  const Rows key_rows(keys), value_rows(values);
  const int64_t dim = block.layer(layer).head_dim, words = kv.head_dim;
  const auto put = [&](const float* head, float* to) {
    block.is_paired() ? kernels->pair_rows(head, head + words, words, to)
                      : void(std::copy_n(head, words, to));
  };
  // By rows at any size: in decoding each number misses the cache, and threads wait side by side.
  parallel_ranges(keys.size(0), 4, [&](int64_t first, int64_t last) {
    float* key = thread_scratch(words);
    for (int head = 0; head < kv.heads; ++head) {
      for (int64_t row = first; row < last; ++row) {
        const cuda::Slot slot = slots[row];
        put(value_rows[row] + head * dim, value_at(slot, kv, head));
        put(key_rows[row] + head * dim, key);
        float* to = key_at(slot, kv, head);
        for (int64_t i = 0; i < words; ++i) to[i * slot.key_stride] = key[i];
      }
    }
  });
}

}  // namespace thoughtloop
