#pragma once

// Tensors in safetensors files. The caller parses the headers; the bytes never leave C++.

#include <ATen/ATen.h>

#include <map>

namespace thoughtloop {

class WeightSource {
 public:
  virtual ~WeightSource() = default;
  virtual bool has(const std::string& name) const = 0;
  // On the CPU, in the type it was saved in. Throws if it is missing or has another shape.
  virtual at::Tensor read(const std::string& name, at::IntArrayRef shape) const = 0;
};

struct StoredTensor {
  std::string file;
  std::string dtype;  // "F32", "F16" or "BF16"
  std::vector<int64_t> shape;
  int64_t offset;  // From the start of the file.
};

class WeightFiles final : public WeightSource {
 public:
  // `origin` names the folder or file in errors.
  WeightFiles(std::string origin, std::map<std::string, StoredTensor> tensors)
      : origin_(std::move(origin)), tensors_(std::move(tensors)) {}

  bool has(const std::string& name) const override { return tensors_.contains(name); }
  at::Tensor read(const std::string& name, at::IntArrayRef shape) const override;

 private:
  std::string origin_;
  std::map<std::string, StoredTensor> tensors_;
};

using NamedTensors = std::map<std::string, at::Tensor>;

// In float32. The names are the engine's own, and need no escaping.
void write_safetensors(const std::string& file, const NamedTensors& tensors);

}  // namespace thoughtloop
