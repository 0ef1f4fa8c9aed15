// The optimizers' steps, in place. update_rules.py has their arithmetic.
//
// The inputs are a rule's scalars, the gradient, the weight and then its slots.

struct Update {
  Update(Call& call, size_t least_slots, size_t most_slots) : call_(call) {
    const Shape shape = call.next_shape();
    gradient = call.floats(shape);
    size = std::accumulate(shape.begin(), shape.end(), Size{1},
                           std::multiplies<Size>());
    slots = call.variables(shape);
    require(slots.size() > least_slots && slots.size() <= most_slots + 1,
            "There is a wrong number of slots.");
    weight = slots.front();
    slots.erase(slots.begin());
  }

  Size blocks() const { return divide_rounding_up(size, kBlock); }

  // Calls `body(block, start, count)` for each block of elements, in parallel.
  template <typename Body>
  void for_blocks(Body body) const {
    call_.share(blocks(), size / 2, [&](Size block) {
      body(block, block * kBlock, std::min(kBlock, size - block * kBlock));
    });
  }

  Size size;
  const float* gradient;
  float* weight;
  std::vector<float*> slots;

 private:
  static constexpr Size kBlock = 1 << 15;
  const Call& call_;
};

// The coefficients of Adam and LAMB, in the order of `MomentCoefficients`.
struct Moments {
  explicit Moments(Call& call)
      : beta_1(call.scalar()),
        beta_2(call.scalar()),
        one_minus_beta_1(call.scalar()),
        one_minus_beta_2(call.scalar()),
        debias_1(1 / call.scalar()),
        debias_2(1 / call.scalar()),
        epsilon(call.scalar()) {}

  template <typename At>
  INLINE void advance(At at, const float* gradient, float* m, float* v) const {
    Floats g = at(gradient);
    at.store(m, beta_1 * at(m) + one_minus_beta_1 * g);
    at.store(v, beta_2 * at(v) + one_minus_beta_2 * (g * g));
  }

  INLINE Floats direction(Floats m, Floats debiased_v) const {
    return m * debias_1 / (sqrt(debiased_v) + epsilon);
  }

  float beta_1, beta_2, one_minus_beta_1, one_minus_beta_2, debias_1, debias_2,
      epsilon;
};

// A third slot makes it AMSGrad.
inline void adam(Call& call) {
  const Moments moments(call);
  const float rate = call.scalar();
  const Update update(call, 2, 3);
  update.for_blocks([&](Size, Size start, Size count) {
    const float* gradient = update.gradient + start;
    float *weight = update.weight + start, *m = update.slots[0] + start,
          *v = update.slots[1] + start;
    float* vhat = update.slots.size() == 3 ? update.slots[2] + start : nullptr;
    for_lanes(count, [=](auto at) {
      moments.advance(at, gradient, m, v);
      Floats debiased_v = at(v) * moments.debias_2;
      if (vhat) at.store(vhat, debiased_v = at_least(debiased_v, at(vhat)));
      at.add(weight, -rate * moments.direction(at(m), debiased_v));
    });
  });
}

// The settings are whether the weight decays, whether the step adapts to it,
// and the most that its norm counts for.
inline void lamb(Call& call) {
  const Moments moments(call);
  const float rate = call.scalar(), decay = call.scalar();
  const bool decays = call.setting(0);
  const Update update(call, 2, 2);
  auto direction = [=](auto at, const float* weight, const float* m,
                       const float* v) {
    Floats adams = moments.direction(at(m), at(v) * moments.debias_2);
    return decays ? adams + decay * at(weight) : adams;
  };

  std::vector<double> weight_squares(update.blocks()),
      direction_squares(update.blocks());
  update.for_blocks([&](Size block, Size start, Size count) {
    const float *gradient = update.gradient + start,
                *weight = update.weight + start;
    float *m = update.slots[0] + start, *v = update.slots[1] + start;
    std::tie(direction_squares[block], weight_squares[block]) =
        sums_over(count, [=](auto at) {
          moments.advance(at, gradient, m, v);
          Floats step = direction(at, weight, m, v);
          return Pair{step * step, at(weight) * at(weight)};
        });
  });

  auto norm = [](const std::vector<double>& squares) {
    return std::sqrt(std::accumulate(squares.begin(), squares.end(), 0.0));
  };
  const double weight_norm =
                   std::min<double>(norm(weight_squares), call.setting(2)),
               direction_norm = norm(direction_squares);
  const bool adapts = call.setting(1) && weight_norm > 0 && direction_norm > 0;
  const float scaled_rate = adapts ? rate * weight_norm / direction_norm : rate;
  update.for_blocks([&](Size, Size start, Size count) {
    float* weight = update.weight + start;
    const float *m = update.slots[0] + start, *v = update.slots[1] + start;
    for_lanes(count, [=](auto at) {
      at.add(weight, -scaled_rate * direction(at, weight, m, v));
    });
  });
}

// The setting is whether it is Nesterov's.
inline void momentum(Call& call) {
  const float rate = call.scalar(), decay = call.scalar();
  const bool looks_ahead = call.setting(0);
  const Update update(call, 1, 1);
  update.for_blocks([&](Size, Size start, Size count) {
    const float* gradient = update.gradient + start;
    float *weight = update.weight + start, *velocity = update.slots[0] + start;
    for_lanes(count, [=](auto at) {
      Floats descent = -rate * at(gradient),
             next = decay * at(velocity) + descent;
      at.store(velocity, next);
      at.add(weight, looks_ahead ? decay * next + descent : next);
    });
  });
}
