// CTC's likelihood, by the forward-backward algorithm. ctc_lattice.py explains
// the S states. There are T steps, B sequences, C classes and up to L labels.

constexpr float kLogZero = -1e30f;  // As in log_space.py.

INLINE Floats log_add(Floats a, Floats b, Floats c) {
  Floats larger = at_least(a, b), largest = at_least(larger, c);
  Floats others =
      exp(at_most(b, a) - largest) + exp(at_most(c, larger) - largest);
  return largest + log_of_small(1.0f + others);
}

struct Alignment {
  explicit Alignment(Call& call) {
    Shape shape = call.shape(3);
    steps = shape[0], batch = shape[1], classes = shape[2];
    blank = call.whole_setting(0, 0, classes - 1);
    log_probs = call.floats(shape);
    width = call.shape(2)[1];
    labels = call.integers({batch, width});
    label_lengths = call.integers({batch});
    data_lengths = call.integers({batch});
    for (Size i = 0; i < batch * width; ++i)
      require(labels[i] >= 0 && labels[i] < classes, "A label is not a class.");
  }

  // Calls `body(row)` for each sequence whose length of labels is possible.
  template <typename Body>
  void for_sequences(const Call& call, Body body) const {
    call.share(batch, 16.0 * steps * batch * width, [&](Size row) {
      if (label_lengths[row] >= 0 && label_lengths[row] <= width) body(row);
    });
  }

  Size steps, batch, classes, width, blank;
  const float* log_probs;
  const int32_t *labels, *label_lengths, *data_lengths;
};

// One sequence's states. Its arrays of states have two more on each side, which
// no path reaches.
class Lattice {
 public:
  Lattice(const Alignment& given, Size row)
      : steps(std::clamp<Size>(given.data_lengths[row], 0, given.steps)),
        states(2 * Size{given.label_lengths[row]} + 1),
        classes(states, given.blank),
        given_(given),
        row_(row),
        skips_(states + 4, kLogZero),
        emissions_(states) {
    for (Size s = 1; s < states; s += 2)
      classes[s] = given.labels[row * given.width + s / 2];
    for (Size s = 2; s < states; ++s)
      skips_[s + 2] = classes[s] != classes[s - 2] ? 0 : kLogZero;
  }

  // Calls `visit(step, alpha)` after each step, and returns the log-likelihood.
  template <typename Visit>
  float forward(Visit visit) {
    std::vector<float> before(states + 4, kLogZero), after = before;
    before[2] = 0;
    for (Size step = 0; step < steps; ++step) {
      const float *old = &before[2], *skip = &skips_[2],
                  *emission = emissions(step);
      float* alpha = &after[2];
      for_lanes(states, [=](auto at) {
        at.store(alpha, log_add(at(old), at(old - 1), at(old - 2) + at(skip)) +
                            at(emission));
      });
      visit(step, alpha);
      before.swap(after);
    }
    return log_add(all(before[states + 1]), all(before[states]),
                   all(kLogZero))[0];
  }

  // Calls `visit(step, beta)` for each step, from the last. Beta is the
  // log-probability of going on from each state to an end.
  template <typename Visit>
  void backward(Visit visit) {
    std::vector<float> betas(states + 4, kLogZero), onwards = betas;
    betas[states + 1] = betas[states] = 0;
    float *beta = &betas[2], *onward = &onwards[2];
    for (Size step = steps - 1; step >= 0; --step) {
      visit(step, beta);
      const float *skip = &skips_[4], *emission = emissions(step);
      for_lanes(states,
                [=](auto at) { at.store(onward, at(beta) + at(emission)); });
      for_lanes(states, [=](auto at) {
        at.store(beta, log_add(at(onward), at(onward + 1),
                               at(onward + 2) + at(skip)));
      });
    }
  }

  const Size steps, states;
  std::vector<int32_t> classes;

 private:
  const float* emissions(Size step) {
    const float* log_probs =
        given_.log_probs + (step * given_.batch + row_) * given_.classes;
    for (Size s = 0; s < states; ++s) emissions_[s] = log_probs[classes[s]];
    return emissions_.data();
  }

  const Alignment& given_;
  Size row_;
  std::vector<float> skips_, emissions_;
};

// Returns each sequence's log-likelihood. The residual is alpha after each
// step.
inline void ctc(Call& call) {
  const Alignment given(call);
  const Size stride = 2 * given.width + 1;
  float* likelihoods = call.output({given.batch});
  std::fill_n(likelihoods, given.batch, kLogZero);
  float* alphas = call.wants_more_outputs()
                      ? call.output_of_zeros({given.batch, given.steps, stride})
                      : nullptr;
  given.for_sequences(call, [&](Size row) {
    Lattice lattice(given, row);
    likelihoods[row] = lattice.forward([&](Size step, const float* alpha) {
      if (alphas)
        std::copy_n(alpha, lattice.states,
                    alphas + (row * given.steps + step) * stride);
    });
  });
}

// Returns the gradient of the log-probabilities: each class's posterior.
inline void ctc_gradient(Call& call) {
  const Alignment given(call);
  const Size stride = 2 * given.width + 1;
  const float* alphas = call.floats({given.batch, given.steps, stride});
  const float* d_likelihoods = call.floats({given.batch});
  float* d_log_probs =
      call.output_of_zeros({given.steps, given.batch, given.classes});
  given.for_sequences(call, [&](Size row) {
    Lattice lattice(given, row);
    const Size states = lattice.states;
    std::vector<float> weights(states);
    float* weight = weights.data();
    lattice.backward([&](Size step, const float* beta) {
      const float* alpha = alphas + (row * given.steps + step) * stride;
      for_lanes(states,
                [=](auto at) { at.store(weight, at(alpha) + at(beta)); });
      const float largest = *std::max_element(weights.begin(), weights.end());
      // Dividing by each step's own sum cancels most of the rounding.
      const float share = d_likelihoods[row] / sum_over(states, [=](auto at) {
                            at.store(weight, exp(at(weight) - largest));
                            return at(weight);
                          });
      float* gradient =
          d_log_probs + (step * given.batch + row) * given.classes;
      for (Size s = 0; s < states; ++s)
        gradient[lattice.classes[s]] += share * weight[s];
    });
  });
}
