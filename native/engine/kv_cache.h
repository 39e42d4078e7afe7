#pragma once

#include "engine/model.h"
#include "engine/prefix_tree.h"

namespace thoughtloop {

// The sampler's keys and values. A prefix outlives the request that computed it, until room is
// needed or the weights change.
class KvCache {
 public:
  explicit KvCache(const Model& model) : model_(model) {}

  // Counts against the budget until its last range is dropped.
  std::shared_ptr<KvBlock> new_block(int64_t slots) {
    auto* block = new KvBlock(model_.decoder.kv_shape(), slots, model_.decoder.config.device);
    held_slots_ += slots;
    return {block, [this](KvBlock* freed) {
              held_slots_ -= freed->slots();
              delete freed;
            }};
  }

  // Evicts unused prefixes until `slots` more would fit. False if they still would not.
  bool make_room(int64_t slots) {
    const int64_t budget = model_.limits.cache_bytes / model_.decoder.kv_shape().bytes_per_token();
    const auto fits = [&] { return held_slots_ + slots <= budget; };
    tree_.prune(fits);
    return fits();
  }

  // Evicts everything that has no user.
  void clear() {
    tree_.prune([] { return false; });
  }

  PrefixTree& tree() { return tree_; }
  int64_t held_slots() const { return held_slots_; }

 private:
  const Model& model_;
  int64_t held_slots_ = 0;
  PrefixTree tree_;  // Last, because freeing its blocks updates `held_slots_`.
};

}  // namespace thoughtloop
