.. _checks:

The checks
----------

Gradients
~~~~~~~~~

.. code-block:: python

   from ipu_tensorflow_addons import testing

   testing.check_gradients(my_op, [x, kernel])
   testing.check_gradients(my_layer, [x], order=2)

It compares TensorFlow's gradient, for each float argument and each weight, with
central differences. If one is wrong, missing or not finite, the AssertionError
names the array and its worst element. In Bazel, depend on
`//ipu_tensorflow_addons/testing`.

Each array is moved along four random directions, by a ladder of steps, and
each output uses the step with the least error. That is about 75 calls for each
array in float32 and 90 in float64, whatever its size. For a slow function, pass
a `tf.function`.

- The function must give the same result each time. Call `tf.random.set_seed` in
  it, or use stateless random operations.
- At a kink, as `relu` has at 0, any gradient between the two slopes passes.
- The tolerance follows the narrowest dtype of the array and the outputs, and
  widens where the differences are noisy. It warns if they are too rough to judge
  a gradient. Half precision shows only gross faults.
- In float32, a small fault can pass if it is in one element of a large array, or
  under a large offset, as 1% does in `x + 1e4`. Use float64, or a small array.

`tools/bazel run //benchmarks:gradients` plants faults in 15 functions, among them
two convolutions, with new inputs and directions for each seed. On the current
stack, on a CPU:

================================= ========== ==========
Gradient                          float64    float32
================================= ========== ==========
Correct: passed                   750 of 750 750 of 750
1% too large or small: caught     120 of 120 120 of 120
1% either way, by element: caught 60 of 60   54 of 60
1% of its mean size added: caught 60 of 60   55 of 60
1% in one element: caught         60 of 60   48 of 60
One element dropped: caught       60 of 60   60 of 60
================================= ========== ==========

Most of the misses are on 10,000 elements, under an offset of 100, or in the loss
of a ReLU network.

Saving
~~~~~~

.. code-block:: python

   testing.check_serialization(my_layer, x)
   testing.check_serialization(compiled_model, x, targets=y)

It saves in each format, loads in a new process, and compares the outputs, the
gradients and the weights after two training steps. If only the gradients differ,
it reports that a custom gradient was lost or replaced. A layer that needs several
arguments takes a list of them, or a dict by name.

============= ================== ==========================================
Format        Offered by         Notes
============= ================== ==========================================
`keras`       Keras 2.13 and on
`h5`          every Keras        Not for subclassed models. Keras 3 cannot
                                 train on from it with a stock optimizer,
                                 so leave it out of `formats` then.
`saved_model` Keras 2            `load_weights` follows `load_model`, which
                                 would start a stock optimizer afresh.
`export`      every TensorFlow   A SavedModel, loaded with no Python classes
                                 and not trained. The only one for a
                                 `tf.Module`. TensorFlow 2.6 loses custom
                                 gradients in it.
============= ================== ==========================================

The new process imports your classes, so define them in a module, and not in the
main script or a function. If the model has activations, metrics or regularizers
that are not registered, pass `custom_objects`. No format keeps the position of a
random generator. So a model that is random in training is trained in inference
mode, on a stand-in loss, and one that is stateful or always random is refused.

Fixtures for other implementations
~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~~

::

   ipu-addons goldens generate DIR [--op NAME] [--seed N]
   ipu-addons goldens check DIR [--against DIR2] [--json]

`generate` fills a new or empty DIR. The default set has a folder `Test_A_B` for
operands of ranks A and B, from 2 to 6. It holds `a.npy`, `b.npy`, their product
`c.npy`, which is `tensordot(a, b, [[-2], [-2]])`, and the gradients of its sum,
`dcda.npy` and `dcdb.npy`. The default seed, 123456, gives the sets that ports of
TensorFlow already use.

`--help` lists our operations. Their folders hold the inputs and outputs by name,
and `dldx.npy` for each float input `x`, where `l` is `sum(y * dldy)`. The
optimizers, beam search and the 8-bit operations have no gradient.
`goldens/kernels.py` defines each one. Dropout has no set, since no other
generator would give its mask.

`manifest.json` has `version` (1), `op`, `seed`, `stack`, `device`, the names of
the `inputs`, `outputs` and `gradients`, and `folders`, with the arguments of
each. A set with no manifest is taken to be of tensordot.

`check` recomputes each folder, and says whether the calculation and the gradient
*passed*, *failed* or *crashed*. It goes on after a crash, and exits with 1 unless
all passed. The device is the IPU model if `TF_POPLAR_FLAGS` asks for it, else an
IPU if an SDK has one, else the host. With `--against`, it compares the results
that another implementation wrote under the same names in DIR2, and needs no
TensorFlow. Its JSON has `version` (1), `ok`, `folders` and, if it computed them,
`stack` and `device`.

Integers must be equal. Floats must agree to 1e-2 in float16, 1e-4 in float32 and
1e-9 in float64, relative to the element and to its array's typical size. A pickle
is never loaded, and a pipe or a device is never opened. An array may have up to
256 MiB, and a header of 10,000 bytes. A manifest may have 1 MiB and 10,000
folders, with arguments of up to 10,000. One calculation may take 600 s and, on
Linux with no SDK, 4 GiB of memory.

The doctor
~~~~~~~~~~

::

   ipu-addons doctor [--json]

It lists the versions, the SDK, the flags and the IPU count. Then it makes these
checks, gives a fix for each that fails, and exits with 1 if any did.

`versions`
   Keras, NumPy and protobuf are as TensorFlow needs them, also where an old
   release does not declare it. There is only one TensorFlow.

`sdk`, `flags`, `ipus`
   An IPU TensorFlow has a Poplar, and `TF_POPLAR_FLAGS` and `TF_IPU_COUNT` make
   sense.

`import`, `xla`, `gradient`, `strings`
   Each runs on the host, in another process, so an abort is a finding. The last
   sends byte strings through a queue: their layout changed in TensorFlow 2.4, and
   code that was built for another layout fails only when it runs.

The JSON has `version` (1), `ok`, each fact, and `checks`, each with a `name`,
`status` (passed, failed or not run), `detail` and `fix`.

Clean installs
~~~~~~~~~~~~~~

::

   tools/bazel run //tools/evaluate
   tools/bazel run //tools/evaluate -- my.whl --with pytest --copy tests \
     --test 'pytest tests' --tensorflow 2.15,latest --python 3.10,3.11
   tools/bazel run //tools/evaluate -- --compare last-week evaluate-report

For each Python and TensorFlow, it makes a new environment, installs the wheel or
requirement, imports it, and runs the test command in a new directory that holds
only what `--copy` names. With no package, it takes our wheel and its tests. A
Python that the machine lacks comes from conda-forge, and `pytest` or `pip` must
come from `--with`. `latest` is the newest TensorFlow, whatever the package asks
for. An old one is held to a NumPy, protobuf and Keras that it can use.

======== ====================================================================
Status   Reasons
======== ====================================================================
ok       passed
fail     install error, import error, test failures, crash
skip     no python, unsatisfiable, broken tensorflow (it does not import)
kill     time limit (an hour for each cell), log limit (10 MiB)
======== ====================================================================

It exits with 1 if any cell is *fail* or *kill*, or if all are *skip*. After an
interruption the same command runs only the cells that are left, unless the
package, its tests or the limits have changed. `--compare` shows each new failure
beside the versions that changed, and exits with 1 if there is one. A run that
cannot start or is killed replaces the last report with one that says so, and
`--compare` fails on such a report.

`evaluate-report` gets each cell's log, `index.html`, `junit.xml` and
`report.json`. That has `version` (1), `package`, `test`, `fingerprint`,
`problem` (empty unless the run as a whole failed or has not finished) and
`cells`, each with `python`, `tensorflow`, `status` (empty until it has run),
`reason`, `detail`, `versions`, `seconds` and the end of a failure's `log`.

Our wheel and its tests, on an x86-64 CPU. The host's tests run first, on
unpatched Keras, and then the built-in model's. Those that need Keras 3 or a later
XLA are skipped on Keras 2.

=========== ====== ====== ====== =======
TensorFlow  Python Status Passed Skipped
=========== ====== ====== ====== =======
2.6         3.8    ok     1,880  127
2.15        3.11   ok     1,916  122
=========== ====== ====== ====== =======

The other releases have no whole run of this version in a clean install.
