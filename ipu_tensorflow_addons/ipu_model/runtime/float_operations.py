"""Names the operations whose results `floats` has to round or to check.

Any other is left to the host's own arithmetic. Most of those cannot overflow.
"""

from __future__ import annotations


def _names(text: str) -> frozenset[str]:
  return frozenset(text.split())


# The last input of each is a divisor.
DIVISIONS = _names(
  "Div FloorDiv Inv RealDiv Reciprocal Rsqrt TruncateDiv Xdivy"
)
# These can overflow even float32. Any other infinity is a true one.
POWERS = _names("Cosh Exp Expm1 Pow Sinh")
STEEP = POWERS | _names(
  "Cumprod Prod SegmentProd SegmentProdV2 UnsortedSegmentProd"
)
_ELEMENTWISE = _names("""
  Acos Acosh Add AddV2 Asin Atanh BiasAdd BiasAddV1 Digamma DivNoNan InvGrad
  LeakyRelu LeakyReluGrad Lgamma Log Log1p Mul MulNoNan ReciprocalGrad RsqrtGrad
  Selu SeluGrad SigmoidGrad Sqrt SqrtGrad Square SquaredDifference Sub Tan
  TanhGrad Xlog1py Xlogy
""")
_SUMS = _names("""
  AddN BiasAddGrad Cumsum EuclideanNorm L2Loss Mean MirrorPadGrad ScatterNd
  SegmentMean SegmentSum SegmentSumV2 SparseSegmentMean SparseSegmentMeanGrad
  SparseSegmentSqrtN SparseSegmentSqrtNGrad SparseSegmentSum
  SparseSegmentSumGrad Sum TensorScatterAdd TensorScatterSub UnsortedSegmentSum
""")
_PRODUCTS = _names("""
  BatchMatMul BatchMatMulV2 Conv Conv2D Conv2DBackpropFilter Conv2DBackpropInput
  Conv3D Conv3DBackpropFilterV2 Conv3DBackpropInputV2 Cross
  DepthwiseConv2dNative DepthwiseConv2dNativeBackpropFilter
  DepthwiseConv2dNativeBackpropInput Einsum MatMul SparseTensorDenseMatMul
""")
_LAYERS = _names("""
  AvgPool AvgPool3D AvgPool3DGrad AvgPoolGrad Dilation2D
  Dilation2DBackpropFilter Dilation2DBackpropInput FusedBatchNormGradV2
  FusedBatchNormGradV3 FusedBatchNormV2 FusedBatchNormV3 LRN LRNGrad LogSoftmax
  MaxPool3D MaxPool3DGrad MaxPoolGrad MaxPoolGradV2 MaxPoolGradWithArgmax
  ResizeBilinearGrad ResizeNearestNeighborGrad SoftmaxCrossEntropyWithLogits
  SparseSoftmaxCrossEntropyWithLogits
""")
# The CPU would overflow in a Mean. Unlike XLA, it has no float16 for the rest.
WIDE = _names("""
  AdjustContrastv2 AdjustHue AdjustSaturation ApproximateEqual AvgPool3D
  AvgPool3DGrad Cholesky Erfinv HSVToRGB Igamma Igammac LogMatrixDeterminant
  MatrixDeterminant MatrixInverse MatrixSolve MatrixTriangularSolve MaxPool3D
  MaxPool3DGrad Mean Mod Ndtri Qr RGBToHSV Rint TruncateDiv TruncateMod
""")
ROUNDED = DIVISIONS | STEEP | WIDE | _ELEMENTWISE | _SUMS | _PRODUCTS | _LAYERS

# The starts of the names of operations that do arithmetic on variables.
_UPDATES = (
  "AssignAddVariableOp",
  "AssignSubVariableOp",
  "ResourceApply",
  "ResourceScatterAdd",
  "ResourceScatterDiv",
  "ResourceScatterMul",
  "ResourceScatterNdAdd",
  "ResourceScatterNdSub",
  "ResourceScatterSub",
  "ResourceSparseApply",
)
# The updates that only add to a variable, or subtract from it.
SIGNS_OF_STEPS = {"AssignAddVariableOp": 1, "AssignSubVariableOp": -1}


def is_update(op_type: str) -> bool:
  """Returns whether an operation does arithmetic on a variable, in place."""
  return op_type.startswith(_UPDATES)


def has_rounded_results(op_type: str) -> bool:
  return op_type in ROUNDED or op_type == "Cast"
