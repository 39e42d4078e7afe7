#pragma once

#include "engine/prefix_tree.h"
#include "model/decoder.h"

namespace thoughtloop {

// Turns nodes of a prefix tree into the rows of a batch. Any order with parents first is correct;
// depth-first order makes each node one span, which attention reads once for all its branches.
class BatchBuilder {
 public:
  // Adds the node's last `count` tokens. It and its ancestors must have their slots.
  void add(const PrefixNode& node, int64_t count);

  Batch finish(std::vector<int64_t> output_rows) &&;

 private:
  void add_image_row(const Image& image, int64_t feature);

  Batch batch_;
  std::unordered_map<const PrefixNode*, size_t> latest_spans_;
};

int64_t count_tokens(const std::vector<PrefixNode*>& nodes);

// Gives `nodes` the slots of `block` in order, and makes a batch of all their tokens.
Batch batch_of(const std::vector<PrefixNode*>& nodes, const std::shared_ptr<KvBlock>& block,
               std::vector<int64_t> output_rows);

}  // namespace thoughtloop
