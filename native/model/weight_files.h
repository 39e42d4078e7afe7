#pragma once

// Tensors in safetensors files. The caller parses the headers; the bytes never leave C++.

#include <map>

#include "kernels/quantised.h"

namespace thoughtloop {

class WeightSource {
 public:
  virtual ~WeightSource() = default;
  virtual bool has(const std::string& name) const = 0;
  // On the CPU, in the type it was saved in, or in float32 if that was quantised. Throws if it is
  // missing or has another shape.
  virtual at::Tensor read(const std::string& name, at::IntArrayRef shape) const = 0;
  // Empty unless the matrix was saved quantised.
  virtual std::optional<Quantised> read_quantised(const std::string&, at::IntArrayRef) const {
    return {};
  }
};

// How bitsandbytes cut a four-bit matrix into blocks, and perhaps their scales too.
struct FourBitLayout {
  int64_t block_size;
  int64_t nested_block_size;  // 0 if the scales are not quantised.
  float nested_offset;
};

struct StoredTensor {
  std::string file;
  std::string dtype;  // As safetensors spells it: "F32", "BF16", "U8".
  std::vector<int64_t> shape;
  int64_t offset;                         // From the start of the file.
  std::optional<FourBitLayout> four_bit;  // Then `shape` is the matrix's, not that of its bytes.
};

class WeightFiles final : public WeightSource {
 public:
  // `origin` names the folder or file in errors.
  WeightFiles(std::string origin, std::map<std::string, StoredTensor> tensors)
      : origin_(std::move(origin)), tensors_(std::move(tensors)) {}

  bool has(const std::string& name) const override { return tensors_.contains(name); }
  at::Tensor read(const std::string& name, at::IntArrayRef shape) const override;
  std::optional<Quantised> read_quantised(const std::string& name,
                                          at::IntArrayRef shape) const override;

  at::Tensor read_codes(const std::string& name, at::IntArrayRef shape) const;

 private:
  const StoredTensor& find(const std::string& name, at::IntArrayRef shape) const;
  at::Tensor read_stored(const std::string& name, at::IntArrayRef shape, at::ScalarType type) const;
  at::Tensor read_block_scales(const std::string& name, int64_t count,
                               const FourBitLayout& layout) const;

  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;
};

using NamedTensors = std::map<std::string, at::Tensor>;

// Each tensor is float32, bf16 or uint8. The names must need no escaping in JSON.
void write_safetensors(const std::string& file, const NamedTensors& tensors);

}  // namespace thoughtloop
