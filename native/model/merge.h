#pragma once

#include "model/linear.h"

namespace thoughtloop {

struct WantedTensor {
  std::string name;
  std::string saved_as;
  std::vector<int64_t> shape;
};

// Some of a checkpoint's tensors, as a model with no adapter and no quantisation would need them
// to do what this one does. They are read again, since the packed ones may have been rounded.
NamedTensors merged_tensors(const DecoderConfig& config, const WeightSource& source,
                            const Adapter* adapter, const std::vector<WantedTensor>& wanted,
                            at::ScalarType dtype);

}  // namespace thoughtloop
