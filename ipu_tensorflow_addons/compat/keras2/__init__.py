"""Has Keras 3's stock layers compute what they did when Keras 2 trained them.

Some take the same arguments and weights in both, and give other outputs. So
stored weights bring their meaning with them, to the layers that load them.

  adaptation.py     Adapts a model to the weights that it is loading.
  changes.py        Changes one built layer in place, or changes it back.
  masked_layers.py  The subclasses that treat masks as Keras 2.6 did.
  mask_paths.py     Finds which layers a graph's masks may reach.
  dropped_masks.py  Refuses weights that may be from without a mask.
  calls.py          The functions that a user's own layer may use.
  marks.py          Saves which layers were changed, and restores that.
  copies.py         Hands that record on to the copies of a model.
  weight_lists.py   Hands it on from `get_weights` to `set_weights`.
  revisions.py      Has the functions that called a changed layer traced again.
  side_table.py     Keeps values beside layers and arrays, by their identity.
"""
