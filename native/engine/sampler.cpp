#include "engine/sampler.h"

#include <numeric>
#include <unordered_set>

#include "engine/batch_builder.h"
#include "kernels/sampling.h"

namespace thoughtloop {
namespace {

// A reply takes memory a block at a time, so one that stops early does not pay for its limit.
constexpr int64_t kReplyBlockSlots = 64;

// SplitMix64, read at a position: no state, so no other sequence can disturb it.
double uniform_at(uint64_t seed, int64_t position) {
  const auto mix = [](uint64_t z) {
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  };
  return std::ldexp(static_cast<double>(mix(mix(seed) + (position + 1) * 0x9e3779b97f4a7c15) >> 11),
                    -53);
}

}  // namespace

void Sampler::check(const SampleRequest& request) const {
  const SampleSettings& s = *request.settings;
  TORCH_CHECK_VALUE(s.max_new_tokens > 0 && s.temperature >= 0 && s.top_p > 0 && s.top_k >= 0,
                    "Sampling needs maxNewTokens > 0, temperature >= 0, topP > 0 and topK >= 0.");
  model_.check_ids(s.stop_tokens, "the stop tokens");
  s.mask.check(model_);
  TORCH_CHECK(s.stop_strings.empty() || !token_bytes_.empty(),
              "Stop strings need the tokens' bytes.");
}

void Sampler::add(SampleRequest request) {
  check(request);
  const bool repeats = !waiting_.empty() && waiting_.back().request.prompt == request.prompt &&
                       waiting_.back().request.settings == request.settings &&
                       !request.settings->isolated;
  auto prompt = repeats ? waiting_.back().prompt
                        : model_.place(*request.prompt, request.settings->max_new_tokens);
  Sequence& sequence = waiting_.emplace_back();
  sequence.request = std::move(request);
  sequence.prompt = std::move(prompt);
  if (sequence.request.settings->isolated) isolate(sequence);
}

// Starts the sequence again from nothing, with its latest token as part of the prompt.
void Sampler::isolate(Sequence& sequence) {
  auto prompt = std::make_shared<Prompt>(*sequence.prompt);
  if (sequence.context) {
    prompt->keys.push_back(sequence.sample.tokens.back());
    --std::exchange(sequence.context, nullptr)->users;
    sequence.tail.clear();
  }
  prompt->isolate(++salt_);
  sequence.prompt = std::move(prompt);
}

void Sampler::abort(int64_t id) {
  bool leaves_unread = false;
  for (Sequences* sequences : {&waiting_, &live_}) {
    sequences->remove_if([&](Sequence& sequence) {
      if (sequence.request.id != id) return false;
      leaves_unread |= sequence.context && sequence.context->prompt;
      finish(sequence, StopReason::kAborted);
      return true;
    });
  }
  // A prefix that was never read takes no slots, so no budget would evict it or its pixels.
  if (leaves_unread) cache_.clear();
}

void Sampler::reject_all(const std::exception_ptr& error) {
  live_.splice(live_.end(), waiting_);
  for (Sequence& sequence : live_) {
    if (sequence.context) --sequence.context->users;
    sequence.request.reject(error);
  }
  live_.clear();
  cache_.clear();
}

void Sampler::step() {
  try {
    admit();
    if (!live_.empty() && !read_prompts()) decode();
  } catch (...) {
    // Some slots may have been given out and never filled, so nothing cached can be trusted.
    reject_all(std::current_exception());
  }
}

void Sampler::drain() {
  while (busy()) step();
  cache_.clear();
}

// First come, first served, while every live sequence could still reach its limit in the budget.
void Sampler::admit() {
  const auto promised_to = [](const Sequence& sequence) {
    const int64_t taken = std::ssize(sequence.tail) * kReplyBlockSlots;
    return sequence.unread_prompt +
           std::max<int64_t>(0, sequence.request.settings->max_new_tokens - taken);
  };
  int64_t promised = 0;
  for (const Sequence& sequence : live_) promised += promised_to(sequence);

  Sequences admitted;
  while (!waiting_.empty() &&
         std::ssize(live_) + std::ssize(admitted) < model_.limits.batch_tokens) {
    Sequence& next = waiting_.front();
    if (!next.context) {
      PrefixTree& tree = cache_.tree();
      const std::span keys(next.prompt->keys);
      const int64_t before = tree.tokens_added();
      next.context = tree.insert(tree.root(), keys.first(keys.size() - 1), next.prompt);
      next.unread_prompt = tree.tokens_added() - before;
      ++next.context->users;
    }
    promised += promised_to(next);
    // A lone sequence runs whatever the budget, or it would wait for ever.
    if (!cache_.make_room(promised) && !(live_.empty() && admitted.empty())) break;
    admitted.splice(admitted.end(), waiting_, waiting_.begin());
  }
  const auto by_prompt = [](const Sequence& a, const Sequence& b) {
    return a.prompt->keys < b.prompt->keys;
  };
  admitted.sort(by_prompt);
  live_.merge(admitted, by_prompt);
}

bool Sampler::read_prompts() {
  std::vector<PrefixNode*> nodes;
  std::unordered_set<const PrefixNode*> taken;
  int64_t room = model_.limits.batch_tokens;
  for (Sequence& sequence : live_) {
    if (!sequence.tail.empty()) continue;
    for (PrefixNode* node : path_to(sequence.context)) {
      if (room == 0 || node->kv.block || taken.contains(node)) continue;
      if (std::ssize(node->tokens) > room) node = cache_.tree().split(node, room);
      room -= std::ssize(node->tokens);
      taken.insert(node);
      nodes.push_back(node);
    }
  }
  if (nodes.empty()) return false;
  forward(batch_of(nodes, cache_.new_block(count_tokens(nodes)), {}));
  // The cache has no budget for pixels.
  for (PrefixNode* node : nodes) node->prompt.reset();
  return true;
}

// Gives the sequence's latest token a slot.
const PrefixNode& Sampler::extend(Sequence& sequence) {
  const auto& drawn = sequence.sample.tokens;
  auto& tail = sequence.tail;
  if (tail.empty() || tail.back().kv.length == tail.back().kv.block->slots()) {
    PrefixNode* parent = tail.empty() ? sequence.context : &tail.back();
    const int64_t left = sequence.request.settings->max_new_tokens - std::ssize(drawn);
    PrefixNode& node = tail.emplace_back();
    node.parent = parent;
    node.prompt = sequence.prompt;
    node.start = parent->end();
    node.kv.block = cache_.new_block(std::min(left, kReplyBlockSlots));
    sequence.unread_prompt = 0;
  }
  tail.back().tokens.push_back(drawn.empty() ? sequence.prompt->keys.back() : drawn.back());
  ++tail.back().kv.length;
  return tail.back();
}

void Sampler::decode() {
  BatchBuilder builder;
  std::vector<MaskedPosition> positions;
  std::vector<Draw> draws;
  for (Sequence& sequence : live_) {
    builder.add(extend(sequence), 1);
    const SampleSettings& s = *sequence.request.settings;
    const int64_t position = std::ssize(sequence.sample.tokens);
    positions.push_back({&s.mask, position});
    draws.push_back({s.temperature, s.top_p, s.top_k, uniform_at(sequence.request.seed, position)});
  }
  std::vector<int64_t> all_rows(live_.size());
  std::iota(all_rows.begin(), all_rows.end(), 0);
  const auto hidden = forward(std::move(builder).finish(std::move(all_rows)));

  std::vector<DrawnToken> drawn;
  model_.for_each_logit_chunk(hidden, [&](int64_t first, const at::Tensor& logits) {
    apply_masks(logits, std::span(positions).subspan(first, logits.size(0)));
    std::ranges::copy(draw_tokens(logits, std::span(draws).subspan(first, logits.size(0))),
                      std::back_inserter(drawn));
  });
  const auto values = to_vector<float>(model_.value_head.forward(hidden));

  size_t row = 0;
  bool litters = false;  // Whether the cache now holds prefixes that nothing will ask for.
  for (auto sequence = live_.begin(); sequence != live_.end(); ++row) {
    TORCH_CHECK(std::isfinite(drawn[row].log_prob),
                "The model's logits are not finite. Its weights are damaged or training has "
                "diverged: check the checkpoint, or lower the learning rate.");
    Sample& sample = sequence->sample;
    sample.tokens.push_back(drawn[row].id);
    sample.log_probs.push_back(drawn[row].log_prob);
    sample.entropies.push_back(drawn[row].entropy);
    sample.values.push_back(values[row]);
    const auto reason = stop_reason(*sequence);
    if (reason) finish(*sequence, *reason);
    const auto done = sequence++;
    if (reason) {
      live_.erase(done);
    } else if (done->request.settings->isolated) {
      isolate(*done);
      waiting_.splice(waiting_.end(), live_, done);
      litters = true;
    }
  }
  if (litters) cache_.clear();
}

std::optional<StopReason> Sampler::stop_reason(Sequence& sequence) const {
  const SampleSettings& s = *sequence.request.settings;
  const int32_t token = sequence.sample.tokens.back();
  const int64_t length = std::ssize(sequence.sample.tokens);
  if (std::ranges::find(s.stop_tokens, token) != s.stop_tokens.end()) return StopReason::kStopToken;
  if (!s.stop_strings.empty() && token < std::ssize(token_bytes_)) {
    const size_t before = sequence.text.size();
    sequence.text += token_bytes_[token];
    for (const std::string& stop : s.stop_strings) {
      // Only a match that ends in this token's bytes is new.
      const size_t from = before - std::min(before, stop.size() - 1);
      if (length > s.mask.early_length && sequence.text.find(stop, from) != std::string::npos) {
        return StopReason::kStopString;
      }
    }
  }
  if (length == s.max_new_tokens) return StopReason::kLength;
  return std::nullopt;
}

// Leaves the reply in the cache, where the episode's next turn will find it.
void Sampler::finish(Sequence& sequence, StopReason reason) {
  if (PrefixNode* node = sequence.context) {
    --node->users;
    for (const PrefixNode& part : sequence.tail) {
      node = cache_.tree().insert(node, part.tokens, nullptr);
      // The tree may hold some of these tokens already, or be waiting to read them as a prompt.
      for (PrefixNode* at = node; at->parent && at->start >= part.start; at = at->parent) {
        if (!at->kv.block) at->kv = {part.kv.block, at->start - part.start, std::ssize(at->tokens)};
      }
    }
    for (; node; node = node->parent) node->last_used = tokens_computed_;
  }
  sequence.sample.stop_reason = reason;
  sequence.request.resolve(std::move(sequence.sample));
}

at::Tensor Sampler::forward(Batch batch) {
  batch.layout.is_sampling = true;
  tokens_computed_ += std::ssize(batch.tokens);
  return model_.forward(batch, true);
}

}  // namespace thoughtloop
