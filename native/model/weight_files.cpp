#include "model/weight_files.h"

#include <bit>
#include <fstream>

#include "kernels/dispatch.h"
#include "kernels/memory.h"

namespace thoughtloop {

static_assert(std::endian::native == std::endian::little, "safetensors is little-endian");

const StoredTensor& WeightFiles::find(const std::string& name, at::IntArrayRef shape) const {
  TORCH_CHECK_VALUE(has(name), origin_, " has no tensor ", name,
                    ". Check that the weights and the config belong together.");
  const StoredTensor& stored = tensors_.at(name);
  TORCH_CHECK_VALUE(shape == stored.shape, stored.file, ": ", name, " has shape ",
                    at::IntArrayRef(stored.shape), ", but ", shape,
                    " is needed. Check that the weights and the config belong together.");
  return stored;
}

at::Tensor WeightFiles::read_stored(const std::string& name, at::IntArrayRef shape,
                                    at::ScalarType type) const {
  const StoredTensor& stored = tensors_.at(name);
  auto tensor = allocate(shape, at::kCPU, type);
  std::ifstream file(stored.file, std::ios::binary);
  file.seekg(stored.offset);
  file.read(static_cast<char*>(tensor.data_ptr()), static_cast<std::streamsize>(tensor.nbytes()));
  TORCH_CHECK_VALUE(file.good(), stored.file, " ends before ", name,
                    " does. Copy or download it again.");
  return tensor;
}

at::Tensor WeightFiles::read(const std::string& name, at::IntArrayRef shape) const {
  static const std::map<std::string, at::ScalarType> types{
      {"F32", at::kFloat}, {"F16", at::kHalf}, {"BF16", at::kBFloat16}};
  if (const auto quantised = read_quantised(name, shape)) return quantised->dequantise();
  const StoredTensor& stored = find(name, shape);
  TORCH_CHECK_VALUE(types.contains(stored.dtype), stored.file, ": ", name, " is ", stored.dtype,
                    ". Use a checkpoint in F32, F16 or BF16, or one that bitsandbytes quantised.");
  return read_stored(name, shape, types.at(stored.dtype));
}

at::Tensor WeightFiles::read_codes(const std::string& name, at::IntArrayRef shape) const {
  const StoredTensor& stored = find(name, shape);
  TORCH_CHECK_VALUE(stored.dtype == "U8", stored.file, ": ", name, " is ", stored.dtype,
                    ", not U8.");
  return read_stored(name, shape, at::kByte);
}

at::Tensor WeightFiles::read_block_scales(const std::string& name, int64_t count,
                                          const FourBitLayout& layout) const {
  const int64_t nested = layout.nested_block_size;
  if (nested == 0) return read(name + ".absmax", {count}).to(at::kFloat);
  const auto codes = read_codes(name + ".absmax", {count}).to(at::kInt);
  const auto largest = read(name + ".nested_absmax", {divide_up(count, nested)});
  return read(name + ".nested_quant_map", {256}).index({codes}).to(at::kFloat) *
             largest.index({at::arange(count).floor_divide(nested)}) +
         layout.nested_offset;
}

std::optional<Quantised> WeightFiles::read_quantised(const std::string& name,
                                                     at::IntArrayRef shape) const {
  const StoredTensor& stored = find(name, shape);
  if (shape.size() != 2) return {};
  if (stored.dtype == "I8") {
    const auto largest = read(name.substr(0, name.rfind('.')) + ".SCB", {shape[0]});
    return from_int8(read_stored(name, shape, at::kChar), largest);
  }
  if (!stored.four_bit) return {};
  const int64_t count = shape[0] * shape[1], block_size = stored.four_bit->block_size;
  TORCH_CHECK_VALUE(std::has_single_bit(static_cast<uint64_t>(block_size)), stored.file, ": ", name,
                    " has blocks of ", block_size, ", which is no power of two.");
  const auto codes = split_nibbles(read_stored(name, {divide_up(count, 2)}, at::kByte), count);
  return from_blocks(codes.view(shape),
                     read_block_scales(name, divide_up(count, block_size), *stored.four_bit),
                     block_size, read(name + ".quant_map", {16}).to(at::kFloat));
}

void write_safetensors(const std::string& path, const NamedTensors& tensors) {
  std::string header = R"({"__metadata__":{"format":"pt"})";
  int64_t offset = 0;
  for (const auto& [name, tensor] : tensors) {
    const int64_t end = offset + static_cast<int64_t>(tensor.nbytes());
    const char* type = tensor.element_size() == 4   ? "F32"
                       : tensor.element_size() == 2 ? "BF16"
                                                    : "U8";
    header += c10::str(",\"", name, R"(":{"dtype":")", type, R"(","shape":)", tensor.sizes(),
                       R"(,"data_offsets":[)", offset, ",", end, "]}");
    offset = end;
  }
  header += '}';
  header.resize((header.size() + 7) / 8 * 8, ' ');

  std::ofstream file(path, std::ios::binary);
  const uint64_t header_size = header.size();
  file.write(reinterpret_cast<const char*>(&header_size), sizeof header_size) << header;
  for (const auto& [name, tensor] : tensors) {
    const auto host = tensor.cpu().contiguous();
    file.write(static_cast<const char*>(host.const_data_ptr()),
               static_cast<std::streamsize>(host.nbytes()));
  }
  file.close();
  TORCH_CHECK(file.good(), "Could not write ", path, ": ", std::strerror(errno), ".");
}

}  // namespace thoughtloop
