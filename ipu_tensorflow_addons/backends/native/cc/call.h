// One run of a kernel: its inputs and outputs, each checked as it is taken.

#pragma once

#include <sys/mman.h>

#include <algorithm>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <vector>

#include "blocks.h"
#include "pool.h"
#include "tensorflow.h"

using Size = int64_t;
using Shape = std::vector<Size>;

inline void require(bool condition, const char* problem) {
  if (!condition) throw std::invalid_argument(problem);
}

inline Size divide_rounding_up(Size a, Size b) { return (a + b - 1) / b; }

class Call;
using Kernel = void (*)(Call&);

// What a node of a graph fixes for all its runs.
struct Node {
  Kernel kernel = nullptr;
  std::vector<float> settings;
  std::vector<TF_DataType> input_types;
  int threads = 1;
};

// A kernel takes its inputs, and makes its outputs, in their order.
class Call {
 public:
  Call(const Node& node, TF_OpKernelContext* context, TF_Status* status)
      : node_(node), context_(context), status_(status) {}
  Call(const Call&) = delete;
  ~Call() {
    for (TF_Tensor* tensor : tensors_) TF_DeleteTensor(tensor);
    if (lock_) TF_ReleaseVariableInputLockHolder(lock_);
  }

  float setting(size_t index) const {
    require(index < node_.settings.size(), "A setting is missing.");
    return node_.settings[index];
  }

  Size whole_setting(size_t index, Size least, Size most) const {
    float value = setting(index);
    require(value >= least && value <= most, "A setting is out of range.");
    return value;
  }

  // Returns the shape of the input that is `ahead` of the next one.
  Shape shape(size_t rank, int ahead = 0) {
    Shape shape = shape_of(input_at(next_input_ + ahead));
    require(shape.size() == rank, "An input has the wrong rank.");
    return shape;
  }

  const float* floats(const Shape& shape) {
    return static_cast<float*>(take(TF_FLOAT, shape));
  }
  const int32_t* integers(const Shape& shape) {
    return static_cast<int32_t*>(take(TF_INT32, shape));
  }
  float scalar() { return *floats({}); }

  // Returns null for a scalar, which stands for an input that was not given.
  const float* optional_floats(const Shape& shape) {
    if (TF_NumDims(input_at(next_input_)) > 0) return floats(shape);
    ++next_input_;
    return nullptr;
  }

  // Locks the remaining inputs, which are variables, and returns their values.
  std::vector<float*> variables(const Shape& shape) {
    std::vector<int> indices(node_.input_types.size() - next_input_);
    std::iota(indices.begin(), indices.end(), next_input_);
    for (int index : indices)
      require(node_.input_types[index] == TF_RESOURCE,
              "An input is not a variable.");
    TF_MaybeLockVariableInputMutexesInOrder(context_, true, false,
                                            indices.data(), indices.size(),
                                            copy_shared_value, &lock_, status_);
    std::vector<float*> values;
    for (int index : indices) {
      TF_Tensor* tensor = nullptr;
      TF_GetInputTensorFromVariable(context_, index, true, false, false,
                                    copy_shared_value, &tensor, status_);
      values.push_back(static_cast<float*>(data(own(tensor), TF_FLOAT, shape)));
    }
    return values;
  }

  Shape next_shape() { return shape_of(input_at(next_input_)); }

  // Returns the next output. The kernel must write all of it.
  float* output(const Shape& shape) {
    size_t bytes = sizeof(float);
    for (Size size : shape) {
      if (__builtin_mul_overflow(bytes, size, &bytes) || bytes >> 48)
        throw std::bad_alloc();
    }
    const int index = claim_output();
    const bool recycles = Blocks::suit(bytes);
    TF_Tensor* tensor =
        recycles ? recycled_tensor(shape, bytes)
                 : TF_AllocateOutput(context_, index, TF_FLOAT, shape.data(),
                                     shape.size(), bytes, status_);
    if (!tensor) throw std::bad_alloc();
    outputs_.push_back(own(tensor));
    if (recycles) TF_SetOutput(context_, index, tensor, status_);
    return static_cast<float*>(with_huge_pages(TF_TensorData(tensor), bytes));
  }

  float* output_of_zeros(const Shape& shape) {
    float* values = output(shape);
    std::fill_n(values, TF_TensorByteSize(outputs_.back()) / sizeof(float),
                0.0f);
    return values;
  }

  // Makes the next output the same tensor as an earlier one.
  void repeat_output(int index) {
    TF_SetOutput(context_, claim_output(), outputs_.at(index), status_);
  }

  bool wants_more_outputs() const {
    return next_output_ < TF_NumOutputs(context_);
  }

  int threads() const { return node_.threads; }

  // Calls `task` for each index below `count`. `work` is roughly how many
  // numbers they touch in all, and a little is not worth waking a thread for.
  void share(Size count, double work, const Pool::Task& task) const {
    Pool::run(count, work < kLeastSharedWork ? 1 : node_.threads, task);
  }

 private:
  static TF_Tensor* recycled_tensor(const Shape& shape, size_t bytes) {
    auto give_back = [](void* data, size_t, void* capacity) {
      Blocks::give_back({data, reinterpret_cast<size_t>(capacity)});
    };
    const Blocks::Block block = Blocks::take(bytes);
    return TF_NewTensor(TF_FLOAT, shape.data(), shape.size(), block.data, bytes,
                        give_back, reinterpret_cast<void*>(block.bytes));
  }

  static constexpr double kLeastSharedWork = 1 << 16;
  static constexpr uintptr_t kHugePage = 2 << 20;

  static Shape shape_of(const TF_Tensor* tensor) {
    Shape shape(TF_NumDims(tensor));
    for (size_t axis = 0; axis < shape.size(); ++axis)
      shape[axis] = TF_Dim(tensor, axis);
    return shape;
  }

  static std::string text(const Shape& shape) {
    std::string sizes;
    for (Size size : shape)
      sizes += (sizes.empty() ? "" : ", ") + std::to_string(size);
    return "[" + sizes + "]";
  }

  // TensorFlow calls this if a variable's value is also some tensor's.
  static void copy_shared_value(TF_OpKernelContext*, TF_Tensor* from,
                                TF_Tensor* to) {
    if (size_t bytes = TF_TensorByteSize(to))
      std::memcpy(TF_TensorData(to), TF_TensorData(from), bytes);
    TF_DeleteTensor(from);
    TF_DeleteTensor(to);
  }

  // The first write to a small page costs more than most kernels spend on it.
  static void* with_huge_pages(void* start, size_t bytes) {
    uintptr_t first =
        (reinterpret_cast<uintptr_t>(start) + kHugePage - 1) & -kHugePage;
    uintptr_t end = (reinterpret_cast<uintptr_t>(start) + bytes) & -kHugePage;
    if (first < end)
      madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
    return start;
  }

  TF_Tensor* own(TF_Tensor* tensor) {
    require(tensor, "An input or a variable cannot be read.");
    tensors_.push_back(tensor);
    return tensor;
  }

  TF_Tensor* input_at(size_t index) {
    require(index < node_.input_types.size(), "An input is missing.");
    require(node_.input_types[index] != TF_RESOURCE, "An input is a variable.");
    TF_Tensor* tensor = nullptr;
    TF_GetInput(context_, index, &tensor, status_);
    return own(tensor);
  }

  void* take(TF_DataType type, const Shape& shape) {
    return data(input_at(next_input_++), type, shape);
  }

  static void* data(TF_Tensor* tensor, TF_DataType type, const Shape& shape) {
    require(TF_TensorType(tensor) == type, "An input has the wrong dtype.");
    if (shape_of(tensor) != shape) {
      throw std::invalid_argument("An input needs to be of shape " +
                                  text(shape) + ", but is " +
                                  text(shape_of(tensor)) + ".");
    }
    return TF_TensorData(tensor);
  }

  int claim_output() {
    require(wants_more_outputs(), "An output is missing.");
    require(TF_ExpectedOutputDataType(context_, next_output_) == TF_FLOAT,
            "An output has the wrong dtype.");
    return next_output_++;
  }

  const Node& node_;
  TF_OpKernelContext* context_;
  TF_Status* status_;
  TF_VariableInputLockHolder* lock_ = nullptr;
  std::vector<TF_Tensor*> tensors_, outputs_;
  int next_input_ = 0, next_output_ = 0;
};
