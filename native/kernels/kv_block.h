#pragma once

// Where keys and values are stored, and which rows of a batch see which of them.

#include "kernels/cuda/jobs.h"
#include "kernels/device_array.h"

namespace thoughtloop {

struct KvShape {
  int64_t layers;
  int64_t heads;
  int64_t head_dim;

  int64_t bytes_per_token() const { return layers * 2 * heads * head_dim * 4; }
};

// Slots for some tokens' keys and values in every layer.
struct KvBlock {
  KvBlock(const KvShape& shape, int64_t slots, at::Device device);

  // Makes `grads`, which only training needs.
  void track_gradients();

  int64_t slots() const { return values.size(2); }

  // As the CUDA kernels address it.
  cuda::Slot slot(int64_t index) const;
  cuda::KvLayer layer(int64_t index) const;

  at::Tensor keys;    // [layers, heads, head_dim, slots]: transposed, as attention reads them.
  at::Tensor values;  // [layers, heads, slots, head_dim]
  at::Tensor grads;   // [layers, slots, 2 * heads * head_dim]: of the keys, then the values.
};

// Consecutive tokens in consecutive slots.
struct KvRange {
  std::shared_ptr<KvBlock> block;
  int64_t offset = 0;
  int64_t length = 0;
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

  // The layout in the forms that a GPU reads. The first layer to need one makes it for all.
  struct Uploaded {
    std::optional<DeviceArray<cuda::Slot>> writes;
    std::optional<Pieces> pieces;
    std::optional<WholeBlocks> whole_blocks;
    at::Tensor unseen;  // The twin's mask.
  };

  std::vector<int32_t> depths;  // Per row.
  std::vector<Span> spans;      // In order of `start`.
  std::vector<KvRange> writes;  // Where the rows' own keys and values go, in row order.
  bool is_sampling = false;  // Then the blocks are many and partly filled, and have no gradients.
  mutable Uploaded uploaded;
};

// `keys` and `values` are [rows, heads * head_dim].
void store_keys_and_values(const AttentionLayout& layout, int64_t layer, const at::Tensor& keys,
                           const at::Tensor& values);

}  // namespace thoughtloop
