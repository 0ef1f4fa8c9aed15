// The few functions of TensorFlow's C API that the library calls.
//
// They are declared here so that the build needs no TensorFlow. The library is
// not linked against one either, and so finds whichever has loaded it.

#pragma once

#include <cstddef>
#include <cstdint>

extern "C" {

struct TF_KernelBuilder;
struct TF_OpDefinitionBuilder;
struct TF_OpKernelConstruction;
struct TF_OpKernelContext;
struct TF_ShapeInferenceContext;
struct TF_Status;
struct TF_Tensor;
struct TF_VariableInputLockHolder;

enum TF_Code : int {
  TF_OK = 0,
  TF_INVALID_ARGUMENT = 3,
  TF_RESOURCE_EXHAUSTED = 8
};
enum TF_DataType : int { TF_FLOAT = 1, TF_INT32 = 3, TF_RESOURCE = 20 };

TF_Status* TF_NewStatus();
void TF_DeleteStatus(TF_Status*);
void TF_SetStatus(TF_Status*, TF_Code, const char* message);
TF_Code TF_GetCode(const TF_Status*);
const char* TF_Message(const TF_Status*);

TF_Tensor* TF_NewTensor(
    TF_DataType, const int64_t* sizes, int rank, void* data, size_t bytes,
    void (*release)(void* data, size_t bytes, void* argument), void* argument);
void TF_DeleteTensor(TF_Tensor*);
TF_DataType TF_TensorType(const TF_Tensor*);
int TF_NumDims(const TF_Tensor*);
int64_t TF_Dim(const TF_Tensor*, int axis);
size_t TF_TensorByteSize(const TF_Tensor*);
void* TF_TensorData(const TF_Tensor*);

// Defining an operation.
TF_OpDefinitionBuilder* TF_NewOpDefinitionBuilder(const char* name);
void TF_OpDefinitionBuilderAddAttr(TF_OpDefinitionBuilder*, const char* spec);
void TF_OpDefinitionBuilderAddInput(TF_OpDefinitionBuilder*, const char* spec);
void TF_OpDefinitionBuilderAddOutput(TF_OpDefinitionBuilder*, const char* spec);
void TF_OpDefinitionBuilderSetIsStateful(TF_OpDefinitionBuilder*, bool);
void TF_OpDefinitionBuilderSetShapeInferenceFunction(
    TF_OpDefinitionBuilder*, void (*)(TF_ShapeInferenceContext*, TF_Status*));
void TF_ShapeInferenceContextSetUnknownShape(TF_ShapeInferenceContext*,
                                             TF_Status*);
void TF_RegisterOpDefinition(TF_OpDefinitionBuilder*, TF_Status*);
TF_KernelBuilder* TF_NewKernelBuilder(const char* name, const char* device,
                                      void* (*create)(TF_OpKernelConstruction*),
                                      void (*compute)(void*,
                                                      TF_OpKernelContext*),
                                      void (*destroy)(void*));
void TF_RegisterKernelBuilder(const char* name, TF_KernelBuilder*, TF_Status*);

// Reading its attributes.
void TF_OpKernelConstruction_GetAttrSize(TF_OpKernelConstruction*,
                                         const char* name, int32_t* items,
                                         int32_t* bytes, TF_Status*);
void TF_OpKernelConstruction_GetAttrInt32(TF_OpKernelConstruction*,
                                          const char* name, int32_t* value,
                                          TF_Status*);
void TF_OpKernelConstruction_GetAttrString(TF_OpKernelConstruction*,
                                           const char* name, char* value,
                                           size_t bytes, TF_Status*);
void TF_OpKernelConstruction_GetAttrFloatList(TF_OpKernelConstruction*,
                                              const char* name, float* values,
                                              int items, TF_Status*);
void TF_OpKernelConstruction_GetAttrTypeList(TF_OpKernelConstruction*,
                                             const char* name,
                                             TF_DataType* values, int items,
                                             TF_Status*);

// Running it.
void TF_GetInput(TF_OpKernelContext*, int index, TF_Tensor**, TF_Status*);
int TF_NumOutputs(TF_OpKernelContext*);
TF_DataType TF_ExpectedOutputDataType(TF_OpKernelContext*, int index);
TF_Tensor* TF_AllocateOutput(TF_OpKernelContext*, int index, TF_DataType,
                             const int64_t* sizes, int rank, size_t bytes,
                             TF_Status*);
void TF_SetOutput(TF_OpKernelContext*, int index, const TF_Tensor*, TF_Status*);
void TF_OpKernelContext_Failure(TF_OpKernelContext*, TF_Status*);

// Changing variables. These three are from kernels_experimental.h.
using TF_CopyFunction = void (*)(TF_OpKernelContext*, TF_Tensor* from,
                                 TF_Tensor* to);
void TF_MaybeLockVariableInputMutexesInOrder(TF_OpKernelContext*, bool lock,
                                             bool sparse, const int* inputs,
                                             size_t count, TF_CopyFunction,
                                             TF_VariableInputLockHolder**,
                                             TF_Status*);
void TF_GetInputTensorFromVariable(TF_OpKernelContext*, int index,
                                   bool is_locked, bool is_variant, bool sparse,
                                   TF_CopyFunction, TF_Tensor**, TF_Status*);
void TF_ReleaseVariableInputLockHolder(TF_VariableInputLockHolder*);

}  // extern "C"
