#include "engine/pass.h"

#include <unordered_set>

#include "engine/batch_builder.h"
#include "engine/distinct_tokens.h"
#include "engine/sampled_tapes.h"
#include "kernels/log_probs.h"
#include "kernels/threads.h"

namespace thoughtloop {
namespace {

// Throws unless every sequence can be scored.
std::vector<std::shared_ptr<const Prompt>> place_prompts(
    const Model& model, const std::vector<ScoredSequence>& sequences, const PassOptions& options) {
  TORCH_CHECK_VALUE(options.temperature > 0 && std::isfinite(options.temperature),
                    "Scoring and training need a temperature above 0.");
  TORCH_CHECK_VALUE(!options.gradients || (model.adapter && options.weights == Weights::kPolicy),
                    "There is nothing to train: create or load an adapter first.");
  TORCH_CHECK_VALUE(options.together.empty() || options.together.size() == sequences.size(),
                    "`together` must give a group for each sequence.");
  std::vector<std::shared_ptr<const Prompt>> prompts;
  for (const auto& [prompt, tokens, mask] : sequences) {
    TORCH_CHECK_VALUE(!tokens.empty(), "A reply to score needs at least one token.");
    const auto placed = model.place(prompt, std::ssize(tokens));
    prompts.push_back(placed);
    placed->suit_length(std::ssize(prompt.tokens) + std::ssize(tokens) - 1);
    if (options.isolated) placed->isolate(std::ssize(prompts));
    model.check_ids(tokens, "a reply");
    mask.check(model);
    for (int64_t position = 0; options.gradients && position < std::ssize(tokens); ++position) {
      TORCH_CHECK_VALUE(mask.allows(tokens[position], position), "A reply holds token ",
                        tokens[position], " at position ", position,
                        ", where its mask bars it. Train with the mask that it was sampled under.");
    }
  }
  return prompts;
}

int64_t bytes_of(const TokenTapes& tapes) {
  return tapes.empty() ? 0 : std::ssize(tapes) * tapes[0]->bytes.numel();
}

}  // namespace

Pass::Pass(const Model& model, std::vector<ScoredSequence> sequences, PassOptions options)
    : model_(model),
      sequences_(std::move(sequences)),
      options_(options),
      plan_(sequences_, place_prompts(model, sequences_, options), model.limits.batch_tokens,
            options.together),
      sampled_tapes_(plan_.segments.size()) {
  if (!options.exact_kl) return;
  reference_ = std::make_unique<Pass>(model, sequences_,
                                      PassOptions{.weights = Weights::kReference,
                                                  .isolated = options.isolated,
                                                  .together = options.together});
}

void Pass::take_tapes(const PrefixNode& sampled) {
  sampled_tapes_ = sampled_tapes(plan_, sampled);
  for (const TokenTapes& tapes : sampled_tapes_) {
    tokens_taken_ += std::ssize(tapes);
    unopened_tape_bytes_ += bytes_of(tapes);
  }
}

// A shared prefix leaves room for what follows it, since it is computed again only once.
int64_t Pass::tape_room(const Segment& segment) const {
  int64_t room = tape_bytes_ - unopened_tape_bytes_, rows_to_follow = 0;
  for (const auto& [index, opened] : open_) room -= opened.tape_bytes;
  for (size_t later = next_; segment.last_micro_batch > next_ && later <= segment.last_micro_batch;
       ++later) {
    const Segment& last = plan_.segments[plan_.micro_batches[later].segments_end - 1];
    if (&last != &segment) rows_to_follow = std::max(rows_to_follow, count_tokens(last.nodes));
  }
  return room - rows_to_follow * tape_bytes_per_row(model_.decoder.config);
}

void Pass::plan_checkpoints(const Segment& segment, OpenSegment& opened) const {
  const DecoderConfig& config = model_.decoder.config;
  const int64_t room = tape_room(segment), rows = count_tokens(segment.nodes);
  int64_t& recomputed = opened.tape.recomputed_layers;
  for (recomputed = std::ssize(config.layers); recomputed > 0; --recomputed) {
    const int64_t bytes = rows * tape_bytes_per_row(config, config.layers[recomputed - 1]);
    if (opened.tape_bytes + bytes > room) break;
    opened.tape_bytes += bytes;
  }
}

// Only where a later segment goes on. Within a segment, each layer's states are temporary.
void Pass::give_states(const Segment& segment) const {
  if (model_.decoder.state_bytes() == 0) return;
  const std::unordered_set<const PrefixNode*> own(segment.nodes.begin(), segment.nodes.end());
  for (PrefixNode* node : segment.nodes) {
    if (std::ranges::all_of(node->children,
                            [&](const auto& child) { return own.contains(child.second); }))
      continue;
    node->state = model_.decoder.new_state();
    const auto& values = node->state->values;
    if (options_.gradients) node->state->grads = zeros(values.sizes(), values.device());
  }
}

void Pass::open(size_t index) {
  const Segment& segment = plan_.segments[index];
  const Decoder& decoder = model_.decoder;
  const auto block = std::make_shared<KvBlock>(decoder.kv_shape(), count_tokens(segment.nodes),
                                               decoder.config.device);
  OpenSegment& opened = open_[index];
  give_states(segment);
  opened.batch = batch_of(segment.nodes, block, segment.output_rows);
  opened.batch.layout.max_gathered_keys = model_.limits.gathered_keys();
  if (sampled_tapes_[index].empty()) {
    plan_checkpoints(segment, opened);
    opened.hidden =
        model_.forward(opened.batch, options_.weights, options_.gradients ? &opened.tape : nullptr);
  } else {
    opened.tape_bytes = bytes_of(sampled_tapes_[index]);
    unopened_tape_bytes_ -= opened.tape_bytes;
    opened.hidden = decoder.recall(opened.batch, std::move(sampled_tapes_[index]), opened.tape);
  }
  if (options_.gradients) opened.hidden_grad = zeros(opened.hidden.sizes(), decoder.config.device);
}

at::Tensor Pass::gather_hidden(const MicroBatchPlan& plan) const {
  const auto& config = model_.decoder.config;
  int64_t count = 0;
  for (const auto& [segment, reads] : plan.reads) count += std::ssize(reads.tokens);
  auto hidden = allocate({count, config.hidden}, config.device);
  for (const auto& [segment, reads] : plan.reads) {
    hidden.index_copy_(
        0, to_tensor(reads.tokens, config.device),
        select_rows(open_.at(segment).hidden, to_tensor(reads.outputs, config.device)));
  }
  return hidden;
}

PerToken Pass::score(const MicroBatchPlan& plan, Pending& pending) const {
  const DistinctTokens distinct(plan, sequences_);
  const auto device = pending.hidden.device();
  const auto all_tokens = to_tensor(distinct.ids, device);
  const auto firsts = to_tensor(distinct.firsts, device);
  const auto hidden = select_rows(pending.hidden, firsts);
  const bool with_entropy = options_.gradients && options_.entropy_gradients;
  if (options_.gradients) pending.log_prob_grads = allocate(hidden.sizes(), device);
  if (with_entropy) pending.entropy_grads = allocate(hidden.sizes(), device);
  if (reference_) pending.kl_grads = allocate(hidden.sizes(), device);

  const PackedWeight& unembedding = model_.decoder.unembedding();
  std::vector<at::Tensor> log_probs, entropies, kls;
  model_.for_each_logit_chunk(hidden, [&](int64_t first, const at::Tensor& logits) {
    const int64_t rows = logits.size(0);
    const auto cap_grads = options_.gradients ? model_.decoder.cap_gradients(logits) : at::Tensor{};
    const auto carry_back = [&](const at::Tensor& by_logits, const at::Tensor& by_hidden) {
      if (!by_hidden.defined()) return;
      if (cap_grads.defined()) by_logits.mul_(cap_grads);
      copy_into(by_hidden.narrow(0, first, rows), unembedding.multiply_backward(by_logits));
    };
    const auto masks = std::span(distinct.positions).subspan(first, rows);
    apply_masks(logits, masks);
    if (reference_) {
      const auto reference = model_.decoder.logits(
          select_rows(reference_->pending_->hidden, firsts.narrow(0, first, rows)));
      apply_masks(reference, masks);
      const auto [kl, gradients] = kl_with_grads(logits, reference, options_.temperature);
      carry_back(gradients, pending.kl_grads);
      kls.push_back(kl);
    }
    const auto tokens = all_tokens.narrow(0, first, rows);
    const auto entropy_grads = with_entropy ? allocate(logits.sizes(), device) : at::Tensor{};
    const auto scores =
        options_.gradients
            ? score_tokens_with_grads(logits, tokens, options_.temperature, entropy_grads)
            : score_tokens(logits, tokens, options_.temperature);
    carry_back(logits, pending.log_prob_grads);
    carry_back(entropy_grads, pending.entropy_grads);
    log_probs.push_back(scores.log_probs);
    entropies.push_back(scores.entropies);
  });

  const auto places = to_tensor(distinct.places, device);
  for (auto* gradients : {&pending.log_prob_grads, &pending.entropy_grads, &pending.kl_grads}) {
    if (gradients->defined()) *gradients = select_rows(*gradients, places);
  }
  const auto for_all = [&](const std::vector<at::Tensor>& chunks) {
    return to_vector<float>(at::cat(chunks).index_select(0, places));
  };
  return {for_all(log_probs), to_vector<float>(model_.value_head.forward(pending.hidden)),
          for_all(entropies), kls.empty() ? std::vector<float>{} : for_all(kls)};
}

void Pass::advance() {
  TORCH_CHECK(!pending_ && !done(), "Each micro-batch must be consumed once, before the next.");
  const MicroBatchPlan& plan = plan_.micro_batches[next_];
  const size_t first_new = next_ == 0 ? 0 : plan_.micro_batches[next_ - 1].segments_end;
  for (size_t segment = first_new; segment < plan.segments_end; ++segment) open(segment);
  pending_.emplace().hidden = gather_hidden(plan);
}

MicroBatch Pass::forward() {
  advance();
  if (reference_) reference_->advance();
  const MicroBatchPlan& plan = plan_.micro_batches[next_];
  MicroBatch batch{plan.sequences, score(plan, *pending_)};
  if (reference_) reference_->release();
  return batch;
}

at::Tensor Pass::hidden_gradient(const PerToken& derivatives) const {
  const auto& [hidden, log_prob_grads, entropy_grads, kl_grads] = *pending_;
  const auto device = hidden.device();
  for (const auto* each :
       {&derivatives.log_probs, &derivatives.values, &derivatives.entropies, &derivatives.kls}) {
    TORCH_CHECK_VALUE(each->empty() || std::ssize(*each) == hidden.size(0), "The loss gave ",
                      each->size(), " derivatives for a micro-batch of ", hidden.size(0),
                      " tokens.");
  }
  auto grad = zeros(hidden.sizes(), device);
  const auto chain = [&](const std::vector<float>& by_output, const at::Tensor& gradients,
                         const char* need) {
    if (by_output.empty()) return;
    TORCH_CHECK_VALUE(gradients.defined(), "The loss gave derivatives by ", need,
                      " without saying that it would.");
    by_rows([](const auto& sum, const auto& a, const auto& b) { sum.addcmul_(a, b); }, grad,
            gradients, to_tensor(by_output, device).unsqueeze(1));
  };
  chain(derivatives.log_probs, log_prob_grads, "log-prob");
  chain(derivatives.entropies, entropy_grads, "entropy");
  chain(derivatives.kls, kl_grads, "KL");
  if (!derivatives.values.empty()) {
    model_.value_head.backward(hidden, to_tensor(derivatives.values, device),
                               options_.detach_value ? at::Tensor{} : grad);
  }
  return grad;
}

void Pass::backward(const PerToken& derivatives) {
  TORCH_CHECK(pending_ && options_.gradients, "There is no micro-batch to take a gradient of.");
  const auto grad = hidden_gradient(derivatives);
  for (const auto& [segment, reads] : plan_.micro_batches[next_].reads) {
    open_.at(segment).hidden_grad.index_add_(
        0, to_tensor(reads.outputs, grad.device()),
        select_rows(grad, to_tensor(reads.tokens, grad.device())));
  }
  // Every open segment holds tokens of this micro-batch.
  if (grad.any().item<bool>()) {
    for (auto& [index, segment] : open_) segment.has_gradient = true;
  }
  release();
}

void Pass::close(OpenSegment& segment) {
  const auto grads = model_.decoder.backward(segment.batch, *model_.adapter,
                                             std::move(segment.tape), segment.hidden_grad);
  if (!model_.trains_tower()) return;
  int64_t row = 0;
  for (const auto& [image, first, count] : segment.batch.image_runs) {
    auto& [whose, sum] = feature_grads_[image->digest];
    if (!whose) {
      whose = image;
      sum = grads.new_zeros(
          {grads.size(0), image->tokens(*model_.decoder.config.vision), grads.size(2)});
    }
    sum.narrow(1, first, count).add_(grads.narrow(1, row, count));
    row += count;
  }
}

void Pass::release() {
  TORCH_CHECK(pending_, "There is no micro-batch to release.");
  pending_.reset();
  // Latest first: a segment adds to the gradients of the keys, values and states of those that it
  // follows.
  for (auto at = open_.end(); at != open_.begin();) {
    auto& [index, opened] = *--at;
    if (plan_.segments[index].last_micro_batch != next_) continue;
    if (opened.has_gradient) close(opened);
    for (PrefixNode* node : plan_.segments[index].nodes) {
      node->kv = {};
      node->state.reset();
    }
    at = open_.erase(at);
  }
  if (next_ + 1 == plan_.micro_batches.size()) {
    for (const auto& [digest, each] : feature_grads_)
      model_.tower->backward(*each.first, *model_.adapter, each.second);
  }
  ++next_;
}

}  // namespace thoughtloop
