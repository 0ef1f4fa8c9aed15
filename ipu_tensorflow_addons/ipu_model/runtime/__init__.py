"""The one engine under `ipu` and `keras.ipu`, neither of which it imports.

`system` holds the configured devices, `placement` says which one an operation
is on, and `attachment` takes them from a simulated pod. `replicas` runs a
function on every replica, by the rewrite in `lockstep`. `accumulation` combines
gradients, and `infeeds` has the rules for datasets.
"""
