// The loops over time of the LSTM and the GRU, for T steps, B rows and U units.
//
// TensorFlow projects the inputs before, and multiplies for the gradient of the
// recurrent kernel after. Each thread takes some rows through all the steps.

// A function, and its slope in terms of its value. Python has the same order.
struct Activation {
  enum Kind { kTanh, kSigmoid, kRelu, kHardSigmoid, kKeras3HardSigmoid };
  Size kind;

  INLINE Floats operator()(Floats x) const {
    if (kind == kTanh) return tanh(x);
    if (kind == kSigmoid) return sigmoid(x);
    if (kind == kRelu) return at_least(x, all(0));
    return clip(x * hard_slope() + 0.5f, 0, 1);
  }

  INLINE Floats slope(Floats y) const {
    if (kind == kTanh) return 1.0f - y * y;
    if (kind == kSigmoid) return y * (1.0f - y);
    if (kind == kRelu) return y > 0 ? all(1) : all(0);
    return y * (1.0f - y) > 0 ? all(hard_slope()) : all(0);
  }

  INLINE float hard_slope() const {
    return kind == kHardSigmoid ? 0.2f : 1.0f / 6;
  }
};

// The inputs of a cell with G gates. Those that are optional may be null.
struct Scan {
  Scan(Call& call, Size gates)
      : activate{call.whole_setting(0, 0, Activation::kKeras3HardSigmoid)},
        gate{call.whole_setting(1, 0, Activation::kKeras3HardSigmoid)} {
    Shape shape = call.shape(3);
    steps = shape[0], batch = shape[1], units = shape[2] / gates,
    width = gates * units;
    require(units > 0, "There are no units.");
    projected = call.floats({steps, batch, width});
    bias = call.floats({width});
    kernel = call.floats({units, width});
    first_h = call.floats({batch, units});
    if (gates == 4) {
      first_c = call.floats({batch, units});
    } else {
      recurrent_bias = call.optional_floats({width});
      attention = call.optional_floats({steps, batch});
    }
    mask = call.optional_floats({steps, batch});
    dropout = call.optional_floats({batch, units});
  }

  // Calls `body(begin, end)` on ranges of the rows, in parallel.
  template <typename Body>
  void for_rows(const Call& call, Body body) const {
    constexpr Size kMostRows =
        48;  // More would push a step's data out of cache.
    Size tasks = std::min(
        batch,
        call.threads() * divide_rounding_up(batch, call.threads() * kMostRows));
    call.share(tasks, 1.0 * steps * batch * width * units / 16, [&](Size task) {
      body(batch * task / tasks, batch * (task + 1) / tasks);
    });
  }

  bool is_masked(Size place) const { return mask && mask[place] == 0; }

  // Returns a row of h as it was before a step, given h after each.
  const float* before(const float* history, Size step, Size row) const {
    return step ? history + ((step - 1) * batch + row) * units
                : first_h + row * units;
  }

  template <typename At>
  INLINE Floats dropped(At at, Size row, Floats values) const {
    return dropout ? values * at(dropout + row * units) : values;
  }

  // Writes a row of h as the recurrent product takes it.
  void drop(const float* h, Size row, float* factor) const {
    for_lanes(units,
              [=](auto at) { at.store(factor, dropped(at, row, at(h))); });
  }

  // Returns some of the kernel's columns, packed as they are or transposed.
  PackedMatrix columns(Size first, Size count) const {
    return {kernel + first, units, count, width, 1};
  }
  PackedMatrix transposed(Size first, Size count) const {
    return {kernel + first, count, units, 1, width};
  }

  float* copy_to_output(Call& call, const float* state) const {
    float* output = call.output({batch, units});
    std::copy_n(state, batch * units, output);
    return output;
  }

  // Adds up each row's sum over time, in an order that threads cannot change.
  void sum_rows(const std::vector<float>& rows, float* sums) const {
    for (Size row = 0; row < batch; ++row)
      add_to(sums, &rows[row * width], width);
  }

  Activation activate, gate;
  Size steps, batch, units, width;
  const float *projected, *bias, *kernel, *first_h, *mask, *dropout;
  const float *first_c = nullptr, *recurrent_bias = nullptr,
              *attention = nullptr;
};

// Returns h after each step, and the last h and c. The residuals, if they are
// wanted, are each step's gates i, f, g and o, and c as it was before.
inline void lstm(Call& call) {
  const Scan scan(call, 4);
  const Size batch = scan.batch, u = scan.units;
  float* history = call.output({scan.steps, batch, u});
  float* last_h = scan.copy_to_output(call, scan.first_h);
  float* last_c = scan.copy_to_output(call, scan.first_c);
  float* residuals = call.wants_more_outputs()
                         ? call.output({scan.steps, batch, 5 * u})
                         : nullptr;
  const PackedMatrix kernel = scan.columns(0, 4 * u);

  scan.for_rows(call, [&](Size begin, Size end) {
    std::vector<float> factors((end - begin) * u),
        products((end - begin) * kernel.width()), spare(5 * u);
    for (Size step = 0; step < scan.steps; ++step) {
      for (Size row = begin; row < end; ++row)
        scan.drop(last_h + row * u, row, &factors[(row - begin) * u]);
      kernel.multiply(factors.data(), end - begin, products.data());
      for (Size row = begin; row < end; ++row) {
        const Size place = step * batch + row;
        float *h = last_h + row * u, *c = last_c + row * u;
        float* kept = residuals ? residuals + place * 5 * u : spare.data();
        if (scan.is_masked(place)) {
          std::fill_n(kept, 5 * u, 0.0f);
        } else {
          for (Size first = 0; first < 4 * u; first += u) {
            const Activation function =
                first == 2 * u ? scan.activate : scan.gate;
            const float *x = scan.projected + place * 4 * u + first,
                        *bias = scan.bias + first;
            const float* product =
                &products[(row - begin) * kernel.width() + first];
            for_lanes(u, [=](auto at) {
              at.store(kept + first, function(at(x) + at(bias) + at(product)));
            });
          }
          const Activation activate = scan.activate;
          for_lanes(u, [=](auto at) {
            Floats next_c = at(kept + u) * at(c) + at(kept) * at(kept + 2 * u);
            at.store(kept + 4 * u, at(c));
            at.store(c, next_c);
            at.store(h, at(kept + 3 * u) * activate(next_c));
          });
        }
        std::copy_n(h, u, history + place * u);
      }
    }
  });
}

// Returns the gradients of the first five inputs, and then the two factors of
// the kernel's, which is itself left as zeros.
inline void lstm_gradient(Call& call) {
  const Scan scan(call, 4);
  const Size steps = scan.steps, batch = scan.batch, u = scan.units;
  const float* history = call.floats({steps, batch, u});
  const float* residuals = call.floats({steps, batch, 5 * u});
  const float* d_history = call.floats({steps, batch, u});
  float* d_projected = call.output({steps, batch, 4 * u});
  float* d_bias = call.output_of_zeros({4 * u});
  call.output_of_zeros({u, 4 * u});
  float* d_first_h = scan.copy_to_output(call, call.floats({batch, u}));
  float* d_first_c = scan.copy_to_output(call, call.floats({batch, u}));
  float* factors = call.output({steps, batch, u});
  call.repeat_output(0);
  const PackedMatrix transposed = scan.transposed(0, 4 * u);
  std::vector<float> d_bias_by_row(batch * 4 * u);

  scan.for_rows(call, [&](Size begin, Size end) {
    std::vector<float> d_factors((end - begin) * transposed.width());
    const Activation activate = scan.activate, gate = scan.gate;
    for (Size step = steps - 1; step >= 0; --step) {
      for (Size row = begin; row < end; ++row) {
        const Size place = step * batch + row;
        const float* kept = residuals + place * 5 * u;
        float *d_h = d_first_h + row * u, *d_c = d_first_c + row * u,
              *d_gates = d_projected + place * 4 * u;
        scan.drop(scan.before(history, step, row), row, factors + place * u);
        add_to(d_h, d_history + place * u, u);
        if (scan.is_masked(place)) {
          std::fill_n(d_gates, 4 * u, 0.0f);
          continue;
        }
        for_lanes(u, [=](auto at) {
          Floats i = at(kept), f = at(kept + u), g = at(kept + 2 * u),
                 o = at(kept + 3 * u), c = at(kept + 4 * u);
          Floats shown = activate(f * c + i * g);
          Floats d_next_c = at(d_c) + at(d_h) * o * activate.slope(shown);
          at.store(d_gates, d_next_c * g * gate.slope(i));
          at.store(d_gates + u, d_next_c * c * gate.slope(f));
          at.store(d_gates + 2 * u, d_next_c * i * activate.slope(g));
          at.store(d_gates + 3 * u, at(d_h) * shown * gate.slope(o));
          at.store(d_c, d_next_c * f);
        });
        add_to(&d_bias_by_row[row * 4 * u], d_gates, 4 * u);
      }
      transposed.multiply(d_projected + (step * batch + begin) * 4 * u,
                          end - begin, d_factors.data());
      for (Size row = begin; row < end; ++row) {
        if (scan.is_masked(step * batch + row)) continue;
        scan.drop(&d_factors[(row - begin) * transposed.width()], row,
                  d_first_h + row * u);
      }
    }
  });
  scan.sum_rows(d_bias_by_row, d_bias);
}

// Returns h after each step, and the last h. With a recurrent bias, the reset
// gate applies after the candidate's product, and otherwise before. The
// residuals are z, r, the candidate n, and that product.
inline void gru(Call& call) {
  const Scan scan(call, 3);
  const Size batch = scan.batch, u = scan.units;
  float* history = call.output({scan.steps, batch, u});
  float* last_h = scan.copy_to_output(call, scan.first_h);
  float* residuals = call.wants_more_outputs()
                         ? call.output({scan.steps, batch, 4 * u})
                         : nullptr;
  const PackedMatrix for_gates = scan.columns(0, 2 * u),
                     for_candidate = scan.columns(2 * u, u);
  const bool resets_after = scan.recurrent_bias;
  const std::vector<float> zeros(3 * u);
  const float *bias = scan.bias, *recurrent_bias = resets_after
                                                       ? scan.recurrent_bias
                                                       : zeros.data();

  scan.for_rows(call, [&](Size begin, Size end) {
    const Size rows = end - begin;
    std::vector<float> factors(rows * u), products(rows * for_gates.width()),
        spare(rows * 4 * u);
    const Activation activate = scan.activate, gate = scan.gate;
    for (Size step = 0; step < scan.steps; ++step) {
      float* step_kept =
          residuals ? residuals + (step * batch + begin) * 4 * u : spare.data();
      for (Size row = begin; row < end; ++row)
        scan.drop(last_h + row * u, row, &factors[(row - begin) * u]);
      for_gates.multiply(factors.data(), rows, products.data());
      for (Size row = begin; row < end; ++row) {
        const float *x = scan.projected + (step * batch + row) * 3 * u,
                    *product = &products[(row - begin) * for_gates.width()];
        float *kept = step_kept + (row - begin) * 4 * u,
              *factor = &factors[(row - begin) * u];
        for_lanes(2 * u, [=](auto at) {
          at.store(kept,
                   gate(at(x) + at(bias) + at(product) + at(recurrent_bias)));
        });
        if (!resets_after)
          for_lanes(
              u, [=](auto at) { at.store(factor, at(factor) * at(kept + u)); });
      }
      for_candidate.multiply(factors.data(), rows, products.data());
      for (Size row = begin; row < end; ++row) {
        const Size place = step * batch + row;
        const float *x = scan.projected + (place * 3 + 2) * u,
                    *product = &products[(row - begin) * for_candidate.width()];
        float *kept = step_kept + (row - begin) * 4 * u, *h = last_h + row * u;
        const float unattended = scan.attention ? 1 - scan.attention[place] : 1;
        if (scan.is_masked(place)) {
          std::fill_n(kept, 4 * u, 0.0f);
        } else {
          for_lanes(u, [=](auto at) {
            Floats recurrent = at(product) + at(recurrent_bias + 2 * u);
            Floats n =
                activate(at(x) + at(bias + 2 * u) +
                         (resets_after ? at(kept + u) * recurrent : recurrent));
            Floats z = at(kept) * unattended;
            at.store(kept + 2 * u, n);
            at.store(kept + 3 * u, recurrent);
            at.store(h, z * at(h) + (1.0f - z) * n);
          });
        }
        std::copy_n(h, u, history + place * u);
      }
    }
  });
}

// Returns the gradients of the first six inputs. The kernel's is left as zeros,
// and two factors follow for its gates' columns, and two for its candidate's.
inline void gru_gradient(Call& call) {
  const Scan scan(call, 3);
  const Size steps = scan.steps, batch = scan.batch, u = scan.units;
  const bool resets_after = scan.recurrent_bias;
  const float* history = call.floats({steps, batch, u});
  const float* residuals = call.floats({steps, batch, 4 * u});
  const float* d_history = call.floats({steps, batch, u});
  float* d_projected = call.output({steps, batch, 3 * u});
  float* d_bias = call.output_of_zeros({3 * u});
  call.output_of_zeros({u, 3 * u});
  float* d_first_h = scan.copy_to_output(call, call.floats({batch, u}));
  float* d_recurrent_bias =
      call.output_of_zeros(resets_after ? Shape{3 * u} : Shape{});
  float* d_attention =
      call.output_of_zeros(scan.attention ? Shape{steps, batch} : Shape{});
  float* gate_factors = call.output({steps, batch, u});
  float* d_gate_products = call.output({steps, batch, 2 * u});
  float* reset_factors =
      resets_after ? nullptr : call.output({steps, batch, u});
  if (resets_after) call.repeat_output(6);
  float* d_candidate_products = call.output({steps, batch, u});
  const PackedMatrix for_gates = scan.transposed(0, 2 * u),
                     for_candidate = scan.transposed(2 * u, u);
  std::vector<float> d_bias_by_row(batch * 3 * u),
      d_recurrent_bias_by_row(batch * 3 * u);

  scan.for_rows(call, [&](Size begin, Size end) {
    const Size rows = end - begin, width = for_gates.width();
    std::vector<float> d_factors(rows * width);
    const Activation activate = scan.activate, gate = scan.gate;
    for (Size step = steps - 1; step >= 0; --step) {
      for (Size row = begin; row < end; ++row) {
        const Size place = step * batch + row;
        const float *kept = residuals + place * 4 * u,
                    *h = scan.before(history, step, row);
        float *d_h = d_first_h + row * u, *d_x = d_projected + place * 3 * u,
              *d_product = d_candidate_products + place * u;
        scan.drop(h, row, gate_factors + place * u);
        add_to(d_h, d_history + place * u, u);
        if (scan.is_masked(place)) {
          std::fill_n(d_x, 3 * u, 0.0f), std::fill_n(d_product, u, 0.0f);
          continue;
        }
        const float unattended = scan.attention ? 1 - scan.attention[place] : 1;
        const float d_unattended = sum_over(u, [=](auto at) {
          Floats z = at(kept), n = at(kept + 2 * u),
                 d_z = at(d_h) * (at(h) - n);
          Floats d_n = at(d_h) * (1.0f - z * unattended) * activate.slope(n);
          at.store(d_x, d_z * unattended * gate.slope(z));
          at.store(d_x + 2 * u, d_n);
          at.store(d_product, resets_after ? d_n * at(kept + u) : d_n);
          at.store(d_h, at(d_h) * z * unattended);
          return d_z * z;
        });
        if (scan.attention) d_attention[place] = -d_unattended;
      }
      for_candidate.multiply(d_candidate_products + (step * batch + begin) * u,
                             rows, d_factors.data());
      for (Size row = begin; row < end; ++row) {
        const Size place = step * batch + row;
        const float *kept = residuals + place * 4 * u,
                    *factor = gate_factors + place * u,
                    *d_factor = &d_factors[(row - begin) * width];
        float *d_h = d_first_h + row * u, *d_x = d_projected + place * 3 * u;
        for_lanes(u, [=, &scan](auto at) {
          Floats r = at(kept + u);
          Floats d_r = resets_after ? at(d_x + 2 * u) * at(kept + 3 * u)
                                    : at(d_factor) * at(factor);
          at.store(d_x + u, d_r * gate.slope(r));
          at.add(d_h,
                 scan.dropped(at, row,
                              resets_after ? at(d_factor) : at(d_factor) * r));
          if (!resets_after)
            at.store(reset_factors + place * u, at(factor) * r);
        });
        std::copy_n(d_x, 2 * u, d_gate_products + place * 2 * u);
        add_to(&d_bias_by_row[row * 3 * u], d_x, 3 * u);
        add_to(&d_recurrent_bias_by_row[(row * 3 + 2) * u],
               d_candidate_products + place * u, u);
      }
      for_gates.multiply(d_gate_products + (step * batch + begin) * 2 * u, rows,
                         d_factors.data());
      for (Size row = begin; row < end; ++row) {
        const float* d_factor = &d_factors[(row - begin) * width];
        float* d_h = d_first_h + row * u;
        for_lanes(u, [=, &scan](auto at) {
          at.add(d_h, scan.dropped(at, row, at(d_factor)));
        });
      }
    }
  });
  scan.sum_rows(d_bias_by_row, d_bias);
  if (resets_after) {
    scan.sum_rows(d_recurrent_bias_by_row, d_recurrent_bias);
    std::copy_n(d_bias, 2 * u, d_recurrent_bias);  // The gates add both alike.
  }
}
