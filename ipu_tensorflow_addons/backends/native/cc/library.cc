// Registers the library's two operations, each of which runs a kernel by name.
//
// They have the signature of a call of a function, so that Python can put such
// a call in their place. One has state, for the kernels that change variables.

#include <cmath>
#include <limits>
#include <tuple>

#include "call.h"

// The kernels are compiled once for each set of instructions. No standard
// header may be included from here on, or its code could use them on any CPU.
#define PRAGMA(text) _Pragma(#text)
#if defined(__clang__)
#define BEGIN_TARGET(set) \
  PRAGMA(                 \
      clang attribute push(__attribute__((target(set))), apply_to = function))
#define END_TARGET PRAGMA(clang attribute pop)
#else
#define BEGIN_TARGET(set) PRAGMA(GCC push_options) PRAGMA(GCC target(set))
#define END_TARGET PRAGMA(GCC pop_options)
#endif

namespace {

using NamedKernel = std::pair<const char*, Kernel>;

namespace portable {
constexpr int kLanes = 4;
#include "kernels.h"
}  // namespace portable

#if defined(__x86_64__)
BEGIN_TARGET("avx2,fma")
namespace avx2 {
constexpr int kLanes = 8;
#include "kernels.h"
}  // namespace avx2
END_TARGET

// With EMULATE_AVX512, tests can run its wide vectors on a CPU that lacks them.
#if defined(EMULATE_AVX512)
BEGIN_TARGET("avx2,fma")
#else
BEGIN_TARGET("avx512f,avx512dq,fma")
#endif
namespace avx512 {
constexpr int kLanes = 16;
#include "kernels.h"
}  // namespace avx512
END_TARGET
#endif

enum Instructions { kPortable, kAvx2, kAvx512 };

Instructions best_instructions() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
    return kPortable;
#if defined(EMULATE_AVX512)
  return kAvx512;
#endif
  return __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq")
             ? kAvx512
             : kAvx2;
#else
  return kPortable;
#endif
}

// Returns a kernel, for the instructions that are asked for if the CPU has
// them.
Kernel find_kernel(const std::string& name, int instructions) {
  const auto* kernels = &portable::kKernels;
#if defined(__x86_64__)
  instructions = std::min<int>(instructions, best_instructions());
  if (instructions == kAvx2) kernels = &avx2::kKernels;
  if (instructions == kAvx512) kernels = &avx512::kKernels;
#endif
  for (const auto& [own_name, kernel] : *kernels) {
    if (name == own_name) return kernel;
  }
  return nullptr;
}

struct Status : std::unique_ptr<TF_Status, decltype(&TF_DeleteStatus)> {
  Status() : unique_ptr(TF_NewStatus(), TF_DeleteStatus) {}
};

// TensorFlow has checked the attributes' types against the operation's
// definition.
void* create(TF_OpKernelConstruction* from) {
  Status status;
  auto size_of = [&](const char* attribute) {
    int32_t items = 0, bytes = 0;
    TF_OpKernelConstruction_GetAttrSize(from, attribute, &items, &bytes,
                                        status.get());
    return std::max({items, bytes, 0});
  };
  auto* node = new Node;
  node->settings.resize(size_of("settings"));
  TF_OpKernelConstruction_GetAttrFloatList(from, "settings",
                                           node->settings.data(),
                                           node->settings.size(), status.get());
  node->input_types.resize(size_of("Tin"));
  TF_OpKernelConstruction_GetAttrTypeList(from, "Tin", node->input_types.data(),
                                          node->input_types.size(),
                                          status.get());
  TF_OpKernelConstruction_GetAttrInt32(from, "threads", &node->threads,
                                       status.get());
  int32_t instructions = kPortable;
  TF_OpKernelConstruction_GetAttrInt32(from, "instructions", &instructions,
                                       status.get());
  std::string name(size_of("kernel"), ' ');
  TF_OpKernelConstruction_GetAttrString(from, "kernel", name.data(),
                                        name.size(), status.get());
  node->kernel = find_kernel(name, instructions);
  return node;
}

void compute(void* state, TF_OpKernelContext* context) {
  const Node& node = *static_cast<Node*>(state);
  Status status;
  try {
    require(node.kernel, "There is no kernel of that name.");
    Call call(node, context, status.get());
    node.kernel(call);
    require(!call.wants_more_outputs(), "There are too many outputs.");
    return;
  } catch (const std::invalid_argument& error) {
    TF_SetStatus(status.get(), TF_INVALID_ARGUMENT, error.what());
  } catch (const std::exception& error) {
    TF_SetStatus(status.get(), TF_RESOURCE_EXHAUSTED, error.what());
  }
  TF_OpKernelContext_Failure(context, status.get());
}

void define(const char* name, bool is_stateful) {
  Status status;
  TF_OpDefinitionBuilder* op = TF_NewOpDefinitionBuilder(name);
  TF_OpDefinitionBuilderAddInput(op, "args: Tin");
  TF_OpDefinitionBuilderAddOutput(op, "output: Tout");
  for (const char* attribute :
       {"Tin: list(type)", "Tout: list(type) >= 0", "kernel: string",
        "settings: list(float)", "shapes: list(shape)", "threads: int >= 1",
        "instructions: int"}) {
    TF_OpDefinitionBuilderAddAttr(op, attribute);
  }
  // TensorFlow 2.6 takes any call of this for a yes.
  if (is_stateful) TF_OpDefinitionBuilderSetIsStateful(op, true);
  TF_OpDefinitionBuilderSetShapeInferenceFunction(
      op, TF_ShapeInferenceContextSetUnknownShape);
  TF_RegisterOpDefinition(op, status.get());
  auto destroy = [](void* node) { delete static_cast<Node*>(node); };
  TF_RegisterKernelBuilder(
      name, TF_NewKernelBuilder(name, "CPU", create, compute, destroy),
      status.get());
}

__attribute__((constructor)) void register_operations() {
  define("IpuAddonsKernel", false);
  define("IpuAddonsUpdate", true);
}

}  // namespace

extern "C" __attribute__((visibility("default"))) int
ipu_addons_best_instructions() {
  return best_instructions();
}
