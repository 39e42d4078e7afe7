#include "engine/token_mask.h"

#include <unordered_set>

namespace thoughtloop {

bool TokenMask::allows(int32_t token, int64_t position) const {
  const auto within = [&](const auto& ids) { return std::ranges::find(ids, token) != ids.end(); };
  if (forces(position)) return within(forced);
  return !within(banned) && !(position < early_length && within(banned_early));
}

void TokenMask::check(const Model& model) const {
  for (const auto* ids : {&banned, &banned_early, &forced}) model.check_ids(*ids, "a mask");
  std::unordered_set<int32_t> barred(banned.begin(), banned.end());
  if (early_length > 0) barred.insert(banned_early.begin(), banned_early.end());
  TORCH_CHECK_VALUE(std::ssize(barred) < model.decoder.config.vocabulary,
                    "Every token is banned. Leave the model at least one.");
}

void apply_masks(const at::Tensor& logits, std::span<const MaskedPosition> rows) {
  std::vector<int64_t> barred, forced_rows, spared;  // Indices into the flattened logits, or rows.
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const auto [mask, position] = rows[row];
    const auto add = [&](std::vector<int64_t>& indices, const std::vector<int32_t>& ids) {
      for (const int32_t id : ids) indices.push_back(row * logits.size(1) + id);
    };
    if (mask->forces(position)) {
      forced_rows.push_back(row);
      add(spared, mask->forced);
    } else {
      add(barred, mask->banned);
      if (position < mask->early_length) add(barred, mask->banned_early);
    }
  }
  const auto flat = logits.view(-1);
  if (!barred.empty()) flat.index_fill_(0, to_tensor(barred, logits.device()), -INFINITY);
  if (forced_rows.empty()) return;
  const auto indices = to_tensor(spared, logits.device());
  const auto kept = flat.index_select(0, indices);
  logits.index_fill_(0, to_tensor(forced_rows, logits.device()), -INFINITY);
  flat.index_copy_(0, indices, kept);
}

}  // namespace thoughtloop
