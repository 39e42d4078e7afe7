#include "model/vision_tower.h"

#include "kernels/attention_full.h"
#include "model/vision_patches.h"

namespace thoughtloop {
namespace {

at::Tensor attend_in_view(const at::Tensor& qkv, int64_t heads, const at::Tensor& angles,
                          const std::vector<at::Tensor>& windows) {
  auto parts = qkv.unflatten(1, {3, heads, -1}).permute({1, 2, 0, 3}).unbind();
  for (int part = 0; part < 2 && angles.defined(); ++part) {
    const auto halves = parts[part].chunk(2, 2);
    parts[part] = parts[part] * angles.cos() + at::cat({-halves[1], halves[0]}, 2) * angles.sin();
  }
  if (windows.empty())
    return attend_to_all(parts[0], parts[1], parts[2]).transpose(0, 1).flatten(1);
  std::vector<at::Tensor> outputs;
  for (const auto& window : windows) {
    const auto within = [&](int part) { return parts[part].index_select(1, window); };
    outputs.push_back(attend_to_all(within(0), within(1), within(2)));
  }
  return at::cat(outputs, 1).index_select(1, at::cat(windows).argsort()).transpose(0, 1).flatten(1);
}

}  // namespace

// Runs the tower's linear maps. For a gradient it records them, and makes each output a new leaf:
// autograd then covers only the small stretches between them, and the packed kernels do the rest.
class VisionTower::Tape {
 public:
  Tape(const VisionTower& tower, const Adapter* adapter, bool records)
      : tower_(tower), adapter_(adapter), records_(records) {}

  at::Tensor project(size_t index, const at::Tensor& x, const at::Tensor& residual = {}) {
    Call call{index, x, residual, {}, {}};
    call.y = tower_.linears_[index].forward(x.detach().contiguous(), adapter_of(index), call.low,
                                            residual.defined() ? residual.detach() : residual);
    // Nothing before the first adapted map needs a gradient.
    if (records_ && (adapter_of(index) || x.requires_grad() ||
                     (residual.defined() && residual.requires_grad()))) {
      call.y.requires_grad_();
      calls_.push_back(call);
    }
    return call.y;
  }

  void backward(const at::Tensor& features, const at::Tensor& grad) {
    features.backward(grad);
    for (; !calls_.empty(); calls_.pop_back()) {
      const auto& [index, x, residual, low, y] = calls_.back();
      const auto y_grad = y.grad().contiguous();
      const auto x_grad =
          tower_.linears_[index].backward(x.detach().contiguous(), adapter_of(index), low, y_grad);
      if (x.requires_grad()) x.backward(x_grad);
      if (residual.defined() && residual.requires_grad()) residual.backward(y_grad);
    }
  }

 private:
  struct Call {
    size_t index;
    at::Tensor x, residual, low, y;
  };

  const LinearAdapter* adapter_of(size_t index) const {
    return adapter_ ? adapter_->find(tower_.first_projection_ + index) : nullptr;
  }

  const VisionTower& tower_;
  const Adapter* adapter_;
  const bool records_;
  std::vector<Call> calls_;
};

VisionTower::VisionTower(const DecoderConfig& decoder, const WeightSource& source)
    : config_(*decoder.vision),
      layout_(decoder),
      device_(decoder.device),
      first_projection_(decoder_projections(decoder).size()) {
  const VisionConfig& c = config_;
  const auto read = [&](const std::string& name, at::IntArrayRef shape) {
    return source.read(name, shape).to(device_, at::kFloat);
  };
  std::vector<int64_t> kernel{c.width, 3, c.frames, c.patch, c.patch};
  if (c.family == VisionFamily::kIdefics3) kernel.erase(kernel.begin() + 2);
  patch_weight_.emplace(source.read(layout_.patch_embedding + ".weight", kernel).flatten(1),
                        decoder.dtype, device_);
  if (c.position_side > 0) {
    patch_bias_ = read(layout_.patch_embedding + ".bias", {c.width});
    positions_ =
        read(layout_.position_embedding + ".weight", {c.position_side * c.position_side, c.width});
  }

  const auto add_norm = [&](const std::string& path, int64_t size) {
    const bool is_rms = c.family == VisionFamily::kQwen25;
    norms_[path] = {read(path + ".weight", {size}),
                    is_rms ? at::Tensor{} : read(path + ".bias", {size})};
  };
  for (const auto& block : layout_.blocks) {
    add_norm(block.attention_norm, c.width);
    add_norm(block.mlp_norm, c.width);
  }
  for (const auto& merger : layout_.mergers) {
    add_norm(merger.norm, merger.norms_merged ? c.width * c.merge * c.merge : c.width);
  }
  for (const auto& shape : layout_.projections) linears_.emplace_back(decoder, shape, source);
}

at::Tensor VisionTower::normalise(const at::Tensor& x, const std::string& path) const {
  const auto& [weight, bias] = norms_.at(path);
  return bias.defined() ? at::layer_norm(x, weight.sizes(), weight, bias, config_.norm_eps)
                        : at::rms_norm(x, weight.sizes(), weight, config_.norm_eps);
}

at::Tensor VisionTower::activate(const at::Tensor& x) const {
  if (config_.activation == Activation::kQuickGelu) return x * at::sigmoid(1.702 * x);
  if (config_.activation == Activation::kSwiglu)
    return at::silu(x.chunk(2, 1)[0]) * x.chunk(2, 1)[1];
  const char* form = config_.activation == Activation::kTanhGelu ? "tanh" : "none";
  // In place where no gradient is wanted, as this is the tower's largest activation.
  auto reused = x;
  return x.requires_grad() ? at::gelu(x, form) : at::gelu_(reused, form);
}

at::Tensor VisionTower::merge(const at::Tensor& x, size_t level, Tape& tape) const {
  const auto& merger = layout_.mergers[level];
  const auto join = [&](const at::Tensor& patches) {
    return patches.reshape({-1, config_.width * config_.merge * config_.merge});
  };
  const auto normed = join(normalise(merger.norms_merged ? join(x) : x, merger.norm));
  const auto y = tape.project(merger.first_projection, normed);
  return merger.projections == 1 ? y : tape.project(merger.first_projection + 1, at::gelu(y));
}

at::Tensor VisionTower::view_features(const at::Tensor& view, Extent grid, Tape& tape) const {
  const VisionConfig& c = config_;
  auto x = patch_weight_->multiply(upload(cut_patches(view, grid, c), device_), patch_bias_);
  if (positions_.defined()) x.add_(learned_positions(positions_, grid, c));
  const auto angles =
      c.family == VisionFamily::kIdefics3 ? at::Tensor{} : upload(rotary_angles(grid, c), device_);
  std::vector<at::Tensor> windows, no_windows;
  if (c.window > 0) windows = attention_windows(grid, c, device_);

  std::vector<at::Tensor> levels(layout_.mergers.size());
  for (int64_t layer = 0; layer < c.layers; ++layer) {
    const auto& [attention_norm, mlp_norm, first] = layout_.blocks[layer];
    const bool sees_all = std::ranges::count(c.full_attention_layers, layer) > 0;
    const auto qkv = tape.project(first + kQkv, normalise(x, attention_norm));
    x = tape.project(first + kOutput,
                     attend_in_view(qkv, c.heads, angles, sees_all ? no_windows : windows), x);
    x = tape.project(first + kDown, activate(tape.project(first + kGateUp, normalise(x, mlp_norm))),
                     x);
    for (size_t level = 1; level < levels.size(); ++level) {
      if (c.deepstack_layers[level - 1] == layer) levels[level] = merge(x, level, tape);
    }
  }
  levels[0] = merge(x, 0, tape);
  return at::stack(levels);
}

at::Tensor VisionTower::forward(const Image& image, const Adapter* adapter) const {
  Tape tape(*this, adapter, false);
  std::vector<at::Tensor> features;
  for (const auto& view : image.views(config_.filter)) {
    features.push_back(view_features(view, image.grid(config_), tape));
  }
  return at::cat(features, 1);
}

void VisionTower::backward(const Image& image, const Adapter& adapter,
                           const at::Tensor& feature_grads) const {
  const auto views = image.views(config_.filter);
  const auto grads = feature_grads.chunk(std::ssize(views), 1);
  for (size_t index = 0; index < views.size(); ++index) {
    Tape tape(*this, &adapter, true);
    tape.backward(view_features(views[index], image.grid(config_), tape), grads[index]);
  }
}

bool VisionTower::is_adapted_by(const Adapter* adapter) const {
  for (size_t index = 0; adapter && index < linears_.size(); ++index) {
    if (adapter->find(first_projection_ + index)) return true;
  }
  return false;
}

}  // namespace thoughtloop
