#include "model/weight_files.h"

#include <bit>
#include <fstream>

#include "kernels/memory.h"

namespace thoughtloop {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

at::Tensor WeightFiles::read(const std::string& name, at::IntArrayRef shape) const {
  static const std::map<std::string, at::ScalarType> types{
      {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}};
  TORCH_CHECK_VALUE(has(name), origin_, " has no tensor ", name,
                    ". Check that the weights and the config belong together.");
  const StoredTensor& stored = tensors_.at(name);
  TORCH_CHECK_VALUE(shape == stored.shape, stored.file, ": ", name, " has shape ",
                    at::IntArrayRef(stored.shape), ", but ", shape,
                    " is needed. Check that the weights and the config belong together.");
  TORCH_CHECK_VALUE(types.contains(stored.dtype), stored.file, ": ", name, " is ", stored.dtype,
                    ". Use a checkpoint in F32, F16 or BF16.");

  auto tensor = allocate(shape, at::kCPU, types.at(stored.dtype));
  std::ifstream file(stored.file, std::ios::binary);
  file.seekg(stored.offset);
  file.read(static_cast<char*>(tensor.data_ptr()), static_cast<std::streamsize>(tensor.nbytes()));
  TORCH_CHECK_VALUE(file.good(), stored.file, " ends before ", name,
                    " does. Copy or download it again.");
  return tensor;
}

void write_safetensors(const std::string& path, const NamedTensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t end = offset + tensor.numel() * 4;
    header += c10::str(",\"", name, R"(":{"dtype":"F32","shape":)", tensor.sizes(),
                       R"(,"data_offsets":[)", offset, ",", end, "]}");
    offset = end;
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');

  std::ofstream file(path, std::ios::binary);
  const uint64_t header_size = header.size();
  file.write(reinterpret_cast<const char*>(&header_size), sizeof header_size) << header;
  for (const auto& [name, tensor] : tensors) {
    const auto host = tensor.to(at::kCPU, at::kFloat).contiguous();
    file.write(static_cast<const char*>(host.const_data_ptr()), host.numel() * 4);
  }
  file.close();
  TORCH_CHECK(file.good(), "Could not write ", path, ": ", std::strerror(errno), ".");
}

}  // namespace thoughtloop
