#include "kernels/packed_weight.h"

#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {
namespace {

using cpu::Arithmetic;
using cpu::kPanelWidth;

at::Tensor multiply_reference(const at::Tensor& x, const at::Tensor& matrix,
                              const at::Tensor& addend) {
  // bf16 cannot resolve the differences between logits that PPO's ratio is made of, so the sums
  // stay float32 where ATen allows it.
  const auto inputs = x.to(matrix.scalar_type());
  const bool widens = matrix.is_cuda() && matrix.scalar_type() == at::kBFloat16;
  auto y = widens ? at::mm(inputs, matrix, at::kFloat) : at::mm(inputs, matrix).to(at::kFloat);
  return addend.defined() ? y.add_(addend) : y;
}

Arithmetic choose_arithmetic(const at::Tensor& weight, at::ScalarType dtype) {
  if (dtype == at::kBFloat16 && kernel_set().has_bf16) return Arithmetic::kBf16;
  // Widening in registers loses nothing and halves what decoding reads from memory.
  const bool narrow = dtype == at::kBFloat16 || weight.scalar_type() == at::kBFloat16;
  return narrow ? Arithmetic::kWidenedBf16 : Arithmetic::kFloat32;
}

at::ScalarType storage_type(Arithmetic arithmetic) {
  return arithmetic == Arithmetic::kFloat32 ? at::kFloat : at::kBFloat16;
}

template <typename Action>
void with_element_type(Arithmetic arithmetic, const Action& action) {
  arithmetic == Arithmetic::kFloat32 ? action(float{}) : action(at::BFloat16{});
}

struct Task {
  int64_t first_row, last_row, first_panel, last_panel;
};

// Blocks of rows. Towards the end they are cut ever finer across the panels, so that the threads
// finish together; each cut costs another copy of the block's inputs.
std::vector<Task> cut_into_tasks(int64_t rows, int64_t panels) {
  const int64_t threads = at::get_num_threads();
  const int64_t blocks = divide_up(rows, cpu::kMaxBlockRows);
  int64_t finest = blocks > 1 && threads > 1 ? 2 * threads : threads;
  std::vector<Task> tasks;
  for (int64_t block = blocks - 1; block >= 0; --block, finest /= 2) {
    const int64_t runs = std::clamp<int64_t>(finest, 1, panels);
    for (int64_t run = runs - 1; run >= 0; --run) {
      tasks.push_back({rows * block / blocks, rows * (block + 1) / blocks, panels * run / runs,
                       panels * (run + 1) / runs});
    }
  }
  std::ranges::reverse(tasks);
  return tasks;
}

// Neighbouring inputs share a 32-bit word when they are bf16.
template <typename Element>
constexpr uint64_t kPerWord = 4 / sizeof(Element);

}  // namespace

PackedWeight::PackedWeight(int64_t outputs, int64_t inputs, Arithmetic arithmetic)
    : outputs_(outputs),
      inputs_(inputs),
      arithmetic_(arithmetic),
      data_(allocate({divide_up(outputs, kPanelWidth),
                      divide_up(inputs, cpu::kInputBlock) * cpu::kInputBlock, kPanelWidth},
                     at::kCPU, storage_type(arithmetic))) {}

template <typename Element, typename Source>
void PackedWeight::pack(const Source& element_at) {
  Element* const panels = data_.data_ptr<Element>();
  const int64_t padded_inputs = data_.size(1);
  parallel_tasks(data_.size(0), [&](int64_t panel) {
    Element* to = panels + panel * padded_inputs * kPanelWidth;
    for (int64_t word = 0; word < padded_inputs; word += kPerWord<Element>) {
      for (int64_t output = panel * kPanelWidth; output < (panel + 1) * kPanelWidth; ++output) {
        for (int64_t input = word; input < word + int64_t{kPerWord<Element>}; ++input) {
          *to++ = output < outputs_ && input < inputs_ ? element_at(output, input) : Element{};
        }
      }
    }
  });
}

template <typename Element>
auto PackedWeight::reader() const {
  return [data = data_.const_data_ptr<Element>(), panel_size = data_.stride(0)](uint64_t output,
                                                                                uint64_t input) {
    const uint64_t word = input / kPerWord<Element> * kPanelWidth + output % kPanelWidth;
    return data[output / kPanelWidth * panel_size + word * kPerWord<Element> +
                input % kPerWord<Element>];
  };
}

PackedWeight::PackedWeight(const at::Tensor& weight, Arithmetic arithmetic)
    : PackedWeight(weight.size(0), weight.size(1), arithmetic) {
  const auto source = weight.to(storage_type(arithmetic)).contiguous();
  with_element_type(arithmetic, [&]<typename Element>(Element) {
    pack<Element>([from = source.const_data_ptr<Element>(), stride = inputs_](
                      int64_t output, int64_t input) { return from[output * stride + input]; });
  });
}

PackedWeight::PackedWeight(const at::Tensor& weight, at::ScalarType dtype, at::Device device)
    : outputs_(weight.size(0)), inputs_(weight.size(1)) {
  if (fast_kernels(device)) {
    *this = PackedWeight(weight, choose_arithmetic(weight, dtype));
  } else {
    data_ = weight.to(device, dtype);
  }
}

void PackedWeight::prepare_backward() {
  if (!arithmetic_ || transpose_) return;
  PackedWeight transpose(inputs_, outputs_, *arithmetic_);
  with_element_type(*arithmetic_, [&]<typename Element>(Element) {
    transpose.pack<Element>(
        [read = reader<Element>()](int64_t input, int64_t output) { return read(output, input); });
  });
  transpose_ = std::make_unique<PackedWeight>(std::move(transpose));
}

at::Tensor PackedWeight::multiply(const at::Tensor& x, const at::Tensor& addend) const {
  TORCH_INTERNAL_ASSERT(x.size(1) == inputs_);
  if (!arithmetic_) return multiply_reference(x, data_.t(), addend);

  const int64_t rows = x.size(0);
  auto y = allocate({rows, outputs_}, at::kCPU);
  if (rows == 0) return y;
  const Rows x_rows(x), y_rows(y);
  const float* added = addend.defined() ? Rows(addend).first : nullptr;
  const int64_t added_stride = added && addend.dim() == 2 ? addend.stride(0) : 0;

  const auto tasks = cut_into_tasks(rows, data_.size(0));
  const auto* kernels = kernel_set().table;
  const void* weight = data_.const_data_ptr();
  parallel_tasks(std::ssize(tasks), [&](int64_t task) {
    const auto [row, last_row, first_panel, last_panel] = tasks[task];
    kernels->packed_product({.x = x_rows[row],
                             .x_stride = x_rows.stride,
                             .rows = last_row - row,
                             .inputs = inputs_,
                             .weight = weight,
                             .arithmetic = *arithmetic_,
                             .first_output = first_panel * kPanelWidth,
                             .last_output = std::min(outputs_, last_panel * kPanelWidth),
                             .addend = added ? added + row * added_stride : nullptr,
                             .addend_stride = added_stride,
                             .y = y_rows[row],
                             .y_stride = y_rows.stride},
                            thread_scratch(cpu::kMaxBlockRows * cpu::kMaxBlockInputs));
  });
  return y;
}

at::Tensor PackedWeight::multiply_backward(const at::Tensor& y) const {
  if (!arithmetic_) return multiply_reference(y, data_, {});
  TORCH_INTERNAL_ASSERT(transpose_);
  return transpose_->multiply(y);
}

at::Tensor PackedWeight::rows(const std::vector<int32_t>& ids) const {
  if (!arithmetic_) return data_.index_select(0, to_tensor(ids, data_.device())).to(at::kFloat);
  auto result = allocate({std::ssize(ids), inputs_}, at::kCPU);
  const Rows to(result);
  with_element_type(*arithmetic_, [&]<typename Element>(Element) {
    parallel_rows(result, [&, read = reader<Element>()](int64_t row) {
      for (int64_t input = 0; input < inputs_; ++input) to[row][input] = read(ids[row], input);
    });
  });
  return result;
}

}  // namespace thoughtloop
