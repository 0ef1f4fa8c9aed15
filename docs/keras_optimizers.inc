Optimizers
----------

An optimizer's state can take more memory than the weights. These optimizers let
you choose the dtype of each part of it, whatever the weights' dtype.

==================== ============================== ==========================
Optimizer            Rule                           Dtypes of its state
==================== ============================== ==========================
`AdamIpuOptimizer`   Adam, or AMSGrad               `m_dtype`, `v_dtype`,
                                                    `vhat_dtype`
`LAMBIpuOptimizer`   Adam with weight decay, and    `m_dtype`, `v_dtype`
                     each step scaled to the norm
                     of its variable
`SGDIpuOptimizer`    Gradient descent with momentum `momentum_accum_dtype`
==================== ============================== ==========================

Give one to `compile`, or use it in a loop of your own. They have Keras 2's
interface on every Keras:

>>> weight = tf.Variable(1.0)
>>> adam = optimizers.AdamIpuOptimizer(0.1, m_dtype=tf.float16)
>>> _ = adam.minimize(lambda: weight**2, [weight])
>>> round(float(weight), 3), tf.as_dtype(adam.get_slot(weight, "m").dtype)
(0.9, tf.float16)

With `outline_apply_gradients=True`, an IPU shares the code of the update between
variables, which saves more memory. To write an optimizer of your own that works
on Keras 2 and Keras 3, derive it from
:class:`~ipu_tensorflow_addons.keras.optimizers.IpuOptimizerBase`.

