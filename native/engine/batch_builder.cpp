#include "engine/batch_builder.h"

namespace thoughtloop {

void BatchBuilder::add(const PrefixNode& node, int64_t count) {
  auto& [depths, spans, writes] = batch_.layout;
  const int64_t first_row = std::ssize(depths), last_row = first_row + count;
  batch_.tokens.insert(batch_.tokens.end(), node.tokens.end() - count, node.tokens.end());
  for (int64_t depth = node.end() - count; depth < node.end(); ++depth) {
    depths.push_back(static_cast<int32_t>(depth));
  }
  writes.push_back({node.kv.block, node.kv.offset + node.kv.length - count, count});

  for (const PrefixNode* seen = &node; seen->parent; seen = seen->parent) {
    const auto latest = latest_spans_.find(seen);
    if (latest != latest_spans_.end() && spans[latest->second].last_row == first_row) {
      spans[latest->second].last_row = last_row;
    } else {
      latest_spans_[seen] = spans.size();
      spans.push_back({seen->kv, seen->start, first_row, last_row});
    }
  }
}

Batch BatchBuilder::finish(std::vector<int64_t> output_rows) && {
  std::ranges::stable_sort(batch_.layout.spans, {}, &AttentionLayout::Span::start);
  batch_.output_rows = std::move(output_rows);
  return std::move(batch_);
}

int64_t count_tokens(const std::vector<PrefixNode*>& nodes) {
  int64_t count = 0;
  for (const PrefixNode* node : nodes) count += std::ssize(node->tokens);
  return count;
}

Batch batch_of(const std::vector<PrefixNode*>& nodes, const std::shared_ptr<KvBlock>& block,
               std::vector<int64_t> output_rows) {
  BatchBuilder builder;
  int64_t offset = 0;
  for (PrefixNode* node : nodes) {
    node->kv = {block, offset, std::ssize(node->tokens)};
    builder.add(*node, node->kv.length);
    offset += node->kv.length;
  }
  return std::move(builder).finish(std::move(output_rows));
}

}  // namespace thoughtloop
