"""Models `keras.ipu`, and what IPU Keras adds to a Keras model.

A call of `fit` passes through these modules, in this order:

  methods.py       Sends it here, if the model was made in a strategy's scope.
  training.py      Runs the epochs, and calls the callbacks.
  feeds.py         Turns its data into a dataset of static batches.
  run_configs.py   Works out the replicas and the steps, or refuses them.
  steps.py         Traces one replica's step, through any stages.
  programs.py      Has the engine repeat that step, and update the weights.

`settings` holds a model's options. `stage_scopes`, `call_graph`, `assignments`
and `pipelines` say which pipeline stage each layer is on.
"""
