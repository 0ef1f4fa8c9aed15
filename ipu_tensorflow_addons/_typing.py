"""Names for the kinds of argument that many modules take.

They are for annotations only, so this module imports no TensorFlow.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable, Dict, Optional, Sequence, Union

if TYPE_CHECKING:
  import numpy as np
  import tensorflow as tf

# Keras 2 and Keras 3 define these classes apart, with no common base.
Layer = Any
Model = Any
Optimizer = Any
Variable = Any

# Lists, tuples and dictionaries within one another, as `tf.nest` walks them.
Nest = Any

TensorLike = Union["tf.Tensor", "np.ndarray", Variable, float, Sequence[Any]]
ShapeLike = Union["tf.TensorShape", Sequence[Optional[int]]]
DTypeLike = Union["tf.DType", "np.dtype", type, str]

# What `get_config` returns, and JSON can hold.
Config = Dict[str, Any]

# Keras takes each of these as a name, a config or the callable itself.
Activation = Union[str, Config, Callable[..., Any], None]
Constraint = Union[str, Config, Callable[..., Any], None]
Initializer = Union[str, Config, Callable[..., Any], None]
Regularizer = Union[str, Config, Callable[..., Any], None]

# A constant, a Keras schedule, or a function that takes no arguments.
LearningRate = Union[float, "tf.Tensor", Callable[..., Any]]
