#pragma once

// Where keys and values are stored, and which rows of a batch see which of them.

#include "kernels/cuda/jobs.h"
#include "kernels/device_array.h"
#include "kernels/kv_pool.h"

namespace thoughtloop {

// Slots for some tokens' keys and values in every layer. A block has tensors of its own, except
// for flash attention, where it has some slots of a pool.
struct KvBlock {
  // In bf16, with a pool to itself.
  KvBlock(const KvShape& shape, int64_t slots, at::Device device);
  KvBlock(const KvShape& shape, int64_t slots, std::shared_ptr<KvPool> shared_pool);
  KvBlock(const KvBlock&) = delete;
  ~KvBlock();

  int64_t slots() const { return slots_; }

  // As the float32 kernels address it.
  cuda::Slot slot(int64_t index) const;
  cuda::KvLayer layer(int64_t index) const { return shape_.layers[index]; }
  // The same, counted in the 32-bit words that a slot addresses.
  cuda::KvLayer layer_in_words(int64_t index) const {
    const auto [first, heads, head_dim] = layer(index);
    return {first / shape_.numbers_per_word(), heads, head_dim / shape_.numbers_per_word()};
  }
  bool is_paired() const { return shape_.is_paired; }

  // [heads, head_dim, slots]: transposed, as attention reads them. Like `values`, not for pairs.
  at::Tensor keys(int64_t layer) const;
  // [heads, slots, head_dim]
  at::Tensor values(int64_t layer) const;
  // [slots, 2 * heads * head_dim]: of the keys, then the values. A layer's are zeros when first
  // asked for, and are held until they are taken. So only a shared prefix holds every layer's.
  at::Tensor grads(int64_t layer) const;
  at::Tensor take_grads(int64_t layer);

  std::shared_ptr<KvPool> pool;
  std::vector<SlotRun> runs;  // Where its slots lie in the pool, in order.

 private:
  KvShape shape_;
  int64_t slots_;
  at::Tensor keys_, values_;  // Each has the layers end to end.
  mutable std::map<int64_t, at::Tensor> grads_;
};

// Consecutive tokens in consecutive slots.
struct KvRange {
  std::shared_ptr<KvBlock> block;
  int64_t offset = 0;
  int64_t length = 0;
};

// Where a range lies in its block's pool: as runs, or slot by slot with `shift` added.
std::vector<SlotRun> slot_runs(const KvRange& range);
void append_slots(const KvRange& range, int64_t shift, std::vector<int32_t>& slots);

inline constexpr int64_t kNoWindow = int64_t{1} << 30;

// How one layer attends.
struct AttentionScope {
  int64_t layer;               // Whose keys and values it reads.
  float scale;                 // Of the scores.
  int64_t window = kNoWindow;  // A row sees only so many of the latest keys, its own included.
};

// A token's depth is the number of tokens before it in its sequence.
struct AttentionLayout {
  // Rows first_row..last_row see these keys, each up to its own depth.
  struct Span {
    KvRange range;
    int64_t start;  // The depth of the first key.
    int64_t first_row;
    int64_t last_row;
  };

  struct Pieces {
    DeviceArray<cuda::AttentionPiece> pieces;
    DeviceArray<int32_t> depths;
    DeviceArray<int64_t> first_parts;
    int64_t parts;
  };

  struct WholeBlocks {
    std::vector<const KvBlock*> blocks;
    at::Tensor seen;  // [rows, slots of all the blocks]
  };

  // For kernels/attention_flash.h.
  struct Paths {
    // Some consecutive chains of rows.
    struct Call {
      int64_t first_row;
      int64_t rows = 0;
      int64_t max_queries = 0;
      int64_t max_keys = 0;
      at::Tensor slots;  // Of every chain's path, in the blocks' pools laid end to end.
      at::Tensor query_starts;
      at::Tensor key_starts;
    };
    std::vector<const KvBlock*> blocks;  // One of each pool.
    std::vector<Call> calls;
  };

  // For kernels/attention_decode.h. All are int32.
  struct Parts {
    using Kind = std::pair<int64_t, int64_t>;  // A window, and the query heads for each key head.

    at::Tensor rows;          // For each part.
    at::Tensor query_starts;  // These three are for each segment.
    at::Tensor key_starts;
    at::Tensor key_counts;
    at::Tensor first_of_row;  // Where each row's parts begin in the next.
    at::Tensor by_row;        // The parts, in order of row.
  };

  // The layout in the forms that a GPU reads. The first layer to need one makes it for all.
  struct Uploaded {
    std::optional<DeviceArray<cuda::Slot>> writes;
    std::map<int64_t, Pieces> pieces;             // By the query heads for each key head.
    std::map<int64_t, WholeBlocks> whole_blocks;  // By window.
    at::Tensor write_slots;
    std::optional<Paths> paths;
    std::map<Parts::Kind, Parts> parts;
    std::map<int64_t, at::Tensor> unseen;  // The reference's mask, by window.
  };

  std::vector<int32_t> depths;  // Per row.
  std::vector<Span> spans;      // In order of `start`.
  std::vector<KvRange> writes;  // Where the rows' own keys and values go, in row order.
  bool is_sampling = false;  // Then the blocks are many and partly filled, and have no gradients.
  int64_t max_gathered_keys = INT64_MAX;  // For one flash call, unless one path alone is longer.
  mutable Uploaded uploaded;
};

// Each row's slot in the pool.
std::vector<int32_t> write_slots(const AttentionLayout& layout);

// `keys` and `values` are float32 [rows, heads * head_dim].
void store_keys_and_values(const AttentionLayout& layout, int64_t layer, const at::Tensor& keys,
                           const at::Tensor& values);

}  // namespace thoughtloop
