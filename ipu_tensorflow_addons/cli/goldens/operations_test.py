"""Each operation's fixtures, against float64 NumPy."""

import json

import numpy as np
import pytest

from ipu_tensorflow_addons._support import isolation
from ipu_tensorflow_addons.cli.goldens import catalogue, files, sets
from ipu_tensorflow_addons.testing import marks
from ipu_tensorflow_addons.testing.reference import (
  ctc,
  f8,
  normalization,
  optimizers,
  recurrent,
)


def attention(q, k, v, query_lengths, key_lengths, heads):
  def valid(x, lengths):
    x = x * (np.arange(x.shape[1])[:, None] < lengths[:, None, None])
    return x.reshape(*x.shape[:2], heads, -1)

  q, k, v = (
    valid(q, query_lengths),
    valid(k, key_lengths),
    valid(v, key_lengths),
  )
  shares = ctc.softmax(np.einsum("nfhd,nshd->nhfs", q, k))
  return [np.einsum("nhfs,nshd->nfhd", shares, v)]


def gru(x, kernel, recurrent_kernel, bias, h0, lengths, scores=None):
  weights = kernel, recurrent_kernel, bias
  return recurrent.gru(x, weights, h0, lengths, attention=scores)


def lstm(x, kernel, recurrent_kernel, bias, h0, c0, lengths):
  return recurrent.lstm(x, (kernel, recurrent_kernel, bias), (h0, c0), lengths)


def with_moments(rule):
  def steps(weight, gradients, learning_rate, beta_1, beta_2, **options):
    if "weight_decay_rate" in options:
      options["weight_decay"] = options.pop("weight_decay_rate")
    betas = beta_1, beta_2
    return [rule(weight, gradients, lambda _: learning_rate, betas, **options)]

  return steps


REFERENCES = {
  "adam": with_moments(optimizers.adam),
  "attention": attention,
  "augru": gru,
  "convert_from_f8": lambda codes, metadata: [f8.table(metadata)[codes]],
  # The conversion goes through float16.
  "convert_to_f8": lambda x, metadata: [f8.encode(x.astype("f2"), metadata)],
  "ctc_beam_search": lambda logits, lengths, blank_index, top_paths, **_: (
    ctc.best_labellings(logits, lengths, blank_index, top_paths)
  ),
  "ctc_loss": lambda logits, lengths, labels, sizes, blank_index: [
    ctc.mean_loss(labels, logits, sizes, lengths, blank_index)
  ],
  "embedding_lookup": lambda table, ids: [table[ids]],
  "f8_matmul": lambda a, b, metadata: [
    f8.table(metadata)[a] @ f8.table(metadata)[b]
  ],
  "group_norm": lambda **inputs: [normalization.group_norm(**inputs)],
  "gru": gru,
  "lamb": with_moments(optimizers.lamb),
  "layer_norm": lambda **inputs: [normalization.layer_norm(**inputs)],
  "lstm": lstm,
  "serialized_matmul": lambda a, b, **_: [a @ b],
  "sgd": lambda weight, gradients, learning_rate, **options: [
    optimizers.sgd(weight, gradients, lambda _: learning_rate, **options)
  ],
  "tensordot": lambda a, b: [np.tensordot(a, b, [[-2], [-2]])],
}


@pytest.fixture(scope="module")
def worker():
  with isolation.Worker(seconds=600) as worker:
    yield worker


@marks.exhaustive
@pytest.mark.parametrize("op", catalogue.OPERATIONS)
def test_values_and_gradients(worker, op, tmp_path):
  sets.generate(worker, tmp_path, op, 123456)
  manifest = json.loads((tmp_path / "manifest.json").read_text())
  assert manifest["version"] == 1 and manifest["folders"]
  for name, arguments in manifest["folders"].items():
    found = {path.stem: np.load(path) for path in (tmp_path / name).iterdir()}
    listed = manifest["inputs"] + manifest["outputs"] + manifest["gradients"]
    assert sorted(found) == sorted(listed)
    check_folder(found, manifest, REFERENCES[op], arguments)

  rows = sets.recompute(worker, tmp_path, files.read_contents(tmp_path))
  statuses = {tuple(v.status for v in row.verdicts.values()) for row in rows}
  assert statuses == {("passed", "passed" if manifest["gradients"] else "none")}


def check_folder(found, manifest, reference, arguments):
  inputs = {
    name: x.astype(np.float64) if x.dtype.kind == "f" else x
    for name, x in found.items()
    if name in manifest["inputs"]
  }
  dldy = inputs.pop("dldy", 1)
  for name, value in zip(manifest["outputs"], reference(**inputs, **arguments)):
    rtol = 1e-3 if found[name].dtype == np.float16 else 1e-5
    assert found[name].shape == value.shape
    np.testing.assert_allclose(found[name], value, rtol=rtol, atol=1e-5)

  for name in manifest["gradients"]:
    source = name[len("dld") :]
    step = 1e-6 * np.random.default_rng(0).normal(size=inputs[source].shape)
    above, below = (
      np.sum(dldy * reference(**{**inputs, source: x}, **arguments)[0])
      for x in (inputs[source] + step, inputs[source] - step)
    )
    terms = found[name] * step
    assert abs(terms.sum() - (above - below) / 2) < 1e-4 * np.abs(terms).sum()
