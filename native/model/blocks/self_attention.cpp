// Grouped-query attention. Its input map gives the queries, the keys and the values side by side.

#include "kernels/glu.h"
#include "kernels/rms_norm.h"
#include "kernels/threads.h"
#include "model/blocks/block.h"

namespace thoughtloop {
namespace {

class SelfAttention final : public ProjectedBlock {
 public:
  SelfAttention(const AttentionSpec& spec, const BlockSite& site)
      : ProjectedBlock(site),
        spec_(spec),
        scope_{spec.keys_from.value_or(site.layer), spec.scale, spec.window},
        queries_(spec.query_width()),
        keys_(spec.key_width()),
        eps_(site.config.norm_eps),
        narrows_tape_(site.config.pairs_attention) {
    if (spec.query_norm.empty()) return;
    const auto add_norm = [&](const std::string& name, int64_t width) {
      const int64_t size = spec.norms_whole_width ? width : spec.head_dim;
      if (width > 0) norms_.push_back(site.read_norm(name, size).expand({width / size, size}));
    };
    add_norm(spec.query_norm, queries_);
    add_norm(spec.key_norm, keys_);
    if (spec.norms_values && keys_ > 0) norms_.push_back(at::ones_like(norms_.back()));
    if (!spec.norms_whole_width) norms_ = {at::cat(norms_)};
    for (const auto& norm : norms_) normed_width_ += norm.numel();
  }

 private:
  // With a gate, each query head is followed by its gate's head.
  at::Tensor half_of_queries(const at::Tensor& projected, int64_t half) const {
    return projected.narrow(1, 0, 2 * queries_)
        .unflatten(1, {-1, 2, spec_.head_dim})
        .select(2, half)
        .flatten(1);
  }

  at::Tensor qkv_of(const at::Tensor& projected) const {
    const auto qkv =
        spec_.gated ? at::cat({half_of_queries(projected, 0), projected.slice(1, 2 * queries_)}, 1)
                    : projected;
    return spec_.values_are_keys ? at::cat({qkv, qkv.slice(1, queries_)}, 1) : qkv;
  }

  at::Tensor qkv_backward(at::Tensor grad, const at::Tensor& gate_grad) const {
    if (spec_.values_are_keys) {
      grad.narrow(1, queries_, keys_).add_(grad.slice(1, queries_ + keys_));
      grad = grad.narrow(1, 0, queries_ + keys_);
    }
    if (!spec_.gated) return grad;
    const auto by_head = [&](const at::Tensor& all) {
      return all.narrow(1, 0, queries_).unflatten(1, {-1, spec_.head_dim});
    };
    return at::cat(
        {at::cat({by_head(grad), by_head(gate_grad)}, 2).flatten(1), grad.slice(1, queries_)}, 1);
  }

  // Calls `visit(columns, weight)`, where `columns` takes that norm's part of a matrix.
  template <typename Visit>
  void for_each_norm(const Visit& visit) const {
    int64_t first = 0;
    for (const auto& weight : norms_) {
      visit([&](const at::Tensor& all) { return all.narrow(1, first, weight.numel()); }, weight);
      first += weight.numel();
    }
  }

  at::Tensor mix(const BlockInputs& inputs, BlockTape& tape) const override {
    const auto qkv = qkv_of(tape.projected);
    const auto normed =
        norms_.empty() ? qkv
                       : allocate({qkv.size(0), normed_width_}, qkv.device(), qkv.scalar_type());
    for_each_norm([&](const auto& columns, const at::Tensor& weight) {
      rms_norm_into(columns(normed), columns(qkv), weight, eps_);
    });

    const Rotation& rotation = inputs.rotations[spec_.rope];
    const auto heads = normed.narrow(1, 0, queries_ + keys_);
    if (spec_.keys_from) {
      rotate(heads, spec_.head_dim, rotation);
    } else {
      tape.keys = heads.slice(1, queries_);
      tape.values = (spec_.norms_values ? normed : qkv).slice(1, queries_ + keys_);
      rotate_and_store(inputs.layout, scope_.layer, heads, tape.values, rotation);
    }
    tape.queries = heads.narrow(1, 0, queries_);
    if (rotation.query_scale.defined()) tape.queries.mul_(rotation.query_scale);
    tape.attended = attend(inputs.layout, scope_, tape.queries);
    const auto& output = tape.attended.output;
    return spec_.gated ? output * logistic(half_of_queries(tape.projected, 1)) : output;
  }

  void prune(BlockTape& tape, bool outlives_cache) const override {
    if (!outlives_cache) tape.keys = tape.values = at::Tensor{};
    if (norms_.empty() && !spec_.gated) tape.projected.reset();
    if (!narrows_tape_) return;
    for (const auto* member : {&tape.queries, &tape.keys, &tape.values, &tape.attended.output})
      tape.keep_in_bf16(*member);
  }

  void refill_cache(const BlockInputs& inputs, const Recall& recall) const override {
    if (spec_.keys_from) return;
    store_keys_and_values(inputs.layout, scope_.layer, recall(&BlockTape::keys),
                          recall(&BlockTape::values));
  }

  // The rows must fill one block of the cache, in order.
  at::Tensor mix_backward(const BlockInputs& inputs, BlockTape& tape,
                          const GradientOf& gradient_of) const override {
    const auto& output = tape.attended.output;
    at::Tensor output_grad, gate_grad;
    if (spec_.gated) {
      const auto open = logistic(half_of_queries(tape.projected, 1));
      output_grad = gradient_of(output * open).mul_(open);
      gate_grad = output_grad * output * (1 - open);
    } else {
      output_grad = gradient_of(output);
    }

    const auto grad =
        allocate({output.size(0), queries_ + 2 * keys_}, output.device(), output.scalar_type());
    const Rotation& rotation = inputs.rotations[spec_.rope];
    attend_backward(inputs.layout, scope_, tape.queries, tape.attended, output_grad,
                    grad.narrow(1, 0, queries_));
    if (rotation.query_scale.defined()) grad.narrow(1, 0, queries_).mul_(rotation.query_scale);
    // This includes what later layers and later batches added, if they shared these keys.
    if (!spec_.keys_from)
      copy_into(grad.slice(1, queries_), inputs.layout.writes[0].block->take_grads(scope_.layer));
    rotate_backward(grad.narrow(1, 0, queries_ + keys_), spec_.head_dim, rotation);
    for_each_norm([&](const auto& columns, const at::Tensor& weight) {
      const auto own = columns(grad);
      const auto normed_grad = copied(own);
      by_rows([](const at::Tensor& part) { part.zero_(); }, own);
      rms_norm_backward(normed_grad, columns(qkv_of(tape.projected)), weight, eps_, own);
    });
    return qkv_backward(grad, gate_grad);
  }

  const AttentionSpec spec_;
  const AttentionScope scope_;
  const int64_t queries_, keys_;
  const float eps_;
  const bool narrows_tape_;
  std::vector<at::Tensor> norms_;  // Each [groups, size], for the columns after the one before.
  int64_t normed_width_ = 0;
};

}  // namespace

void AttentionSpec::check() const {
  check_sizes({heads, kv_heads, head_dim}, 1 << 15);
  check_sizes({window}, kNoWindow);
  TORCH_CHECK_VALUE(heads % kv_heads == 0, "The model's ", heads,
                    " attention heads do not divide among its ", kv_heads, " key heads.");
  TORCH_CHECK_VALUE(scale > 0, "The scale of attention's scores must be above 0.");
  TORCH_CHECK_VALUE(!norms_values || (!query_norm.empty() && !norms_whole_width),
                    "Values can be normalised only beside each head's queries and keys.");
}

std::vector<ProjectionShape> AttentionSpec::projections(const DecoderConfig& config,
                                                        const BlockModules& modules) const {
  std::vector<int64_t> widths{query_width() * (gated ? 2 : 1)};
  if (!keys_from) widths.insert(widths.end(), values_are_keys ? 1 : 2, key_width());
  return modules.in_and_out(config, widths, query_width());
}

BlockCosts AttentionSpec::costs(const DecoderConfig& config) const {
  const int64_t queries = query_width(), gates = gated ? queries : 0;
  const int64_t projected = gated || !query_norm.empty() ? queries + gates + 2 * key_width() : 0;
  const int64_t compacted_bytes = config.pairs_attention ? 2 : config.activation_bytes();
  return {2 * queries * compacted_bytes + projected * config.activation_bytes() + 4 * heads,
          6 * (queries + gates + key_width()) * config.activation_bytes()};
}

std::unique_ptr<Block> AttentionSpec::load(const BlockSite& site) const {
  return std::make_unique<SelfAttention>(*this, site);
}

}  // namespace thoughtloop
