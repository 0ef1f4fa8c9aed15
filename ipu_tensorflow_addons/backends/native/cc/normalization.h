// Group normalization of B samples, each of P positions with C channels.
//
// A layer norm has one position and one group, and loops of its own. Values are
// measured from one of their group's, which keeps a large offset from costing
// precision. The residuals are each group's origin, mean and inverse deviation.

struct Norm {
  explicit Norm(Call& call) {
    Shape shape = call.shape(3);
    batch = shape[0], positions = shape[1], channels = shape[2];
    groups = call.whole_setting(0, 1, channels);
    require(channels % groups == 0, "The groups must divide the channels.");
    is_strided = call.setting(1), epsilon = call.setting(2);
    x = call.floats(shape);
    gamma = call.floats({channels});
    beta = call.floats({channels});
    mask = call.optional_floats({batch, positions});
    // The tasks depend on the shape alone, since each has its own partial sums.
    tasks = std::min<Size>(batch, 32);
  }

  // Calls `body(task, sample)` for each sample, in parallel.
  template <typename Body>
  void for_samples(const Call& call, Body body) const {
    call.share(tasks, 1.0 * batch * positions * channels, [&](Size task) {
      for (Size sample = batch * task / tasks;
           sample < batch * (task + 1) / tasks; ++sample)
        body(task, sample);
    });
  }

  bool is_layer_norm() const { return positions == 1 && groups == 1 && !mask; }
  bool is_masked(Size sample, Size position) const {
    return mask && mask[sample * positions + position] == 0;
  }
  Size offset(Size sample, Size position) const {
    return (sample * positions + position) * channels;
  }
  Size group_of(Size channel) const {
    return is_strided ? channel % groups : channel / (channels / groups);
  }

  // Returns how many values each of a sample's groups has, and at least 1.
  double members(Size sample) const {
    Size count = 0;
    for (Size position = 0; position < positions; ++position)
      count += !is_masked(sample, position);
    return std::max<Size>(count * (channels / groups), 1);
  }

  // Calls `add(offset, sums)` at each position, and returns `width` totals.
  template <typename Add>
  std::vector<double> sum_over_positions(Size sample, Size width,
                                         Add add) const {
    constexpr Size kBlock = 64;  // A float's sum of more would lose precision.
    std::vector<double> totals(width);
    std::vector<float> sums(width);
    for (Size first = 0; first < positions; first += kBlock) {
      for (Size position = first;
           position < std::min(first + kBlock, positions); ++position) {
        if (!is_masked(sample, position))
          add(offset(sample, position), sums.data());
      }
      for (Size i = 0; i < width; ++i)
        totals[i] += std::exchange(sums[i], 0.0f);
    }
    return totals;
  }

  // Returns each group's sum of `weights * values`, divided by its members.
  template <typename Mean = float>
  std::vector<Mean> group_means(Size sample, const double* values,
                                const float* weights = nullptr) const {
    std::vector<double> sums(groups);
    for (Size c = 0; c < channels; ++c)
      sums[group_of(c)] += values[c] * (weights ? weights[c] : 1);
    const double count = members(sample);
    for (double& sum : sums) sum /= count;
    return {sums.begin(), sums.end()};
  }

  // Gives each channel its group's value.
  std::vector<float> spread(const float* by_group) const {
    std::vector<float> by_channel(channels);
    for (Size c = 0; c < channels; ++c) by_channel[c] = by_group[group_of(c)];
    return by_channel;
  }

  Size batch, positions, channels, groups, tasks;
  bool is_strided;
  float epsilon;
  const float *x, *gamma, *beta, *mask;
};

// A group's statistics, from the means of its distances and of their squares.
struct Statistics {
  double variance() const { return std::max(square - mean * mean, 0.0); }
  float scale(float epsilon) const {
    return 1 / std::sqrt(static_cast<float>(variance()) + epsilon);
  }
  // That difference loses precision if the origin is an outlier. The group is
  // then measured again, from its mean.
  bool is_precise() const { return mean * mean <= 8 * variance(); }

  double mean, square;
};

inline void normalize_row(const Norm& norm, const float* x, float* y,
                          float* kept) {
  const Size size = norm.channels;
  auto measure_from = [=](float origin) {
    const auto [sum, squares] = sums_over(size, [=](auto at) {
      Floats distance = at(x) - origin;
      return Pair{distance, distance * distance};
    });
    return Statistics{sum / size, squares / size};
  };
  float origin = x[0];
  Statistics statistics = measure_from(origin);
  if (!statistics.is_precise())
    statistics = measure_from(origin += statistics.mean);
  const float mean = statistics.mean, scale = statistics.scale(norm.epsilon),
              *gamma = norm.gamma, *beta = norm.beta;
  for_lanes(size, [=](auto at) {
    at.prefetch(x, size);  // The next row.
    at.store(y, (at(x) - origin - mean) * scale * at(gamma) + at(beta));
  });
  kept[0] = origin, kept[1] = mean, kept[2] = scale;
}

inline std::vector<Statistics> measure_groups(const Norm& norm, Size sample,
                                              const float* group_origins) {
  const Size size = norm.channels;
  const std::vector<float> origins = norm.spread(group_origins);
  const float *x = norm.x, *origin = origins.data();
  auto sums =
      norm.sum_over_positions(sample, 2 * size, [=](Size offset, float* sum) {
        for_lanes(size, [=](auto at) {
          at.prefetch(x + offset, 1024);
          Floats distance = at(x + offset) - at(origin);
          at.add(sum, distance);
          at.add(sum + size, distance * distance);
        });
      });
  const auto means = norm.group_means<double>(sample, &sums[0]),
             squares = norm.group_means<double>(sample, &sums[size]);
  std::vector<Statistics> groups(norm.groups);
  for (Size group = 0; group < norm.groups; ++group)
    groups[group] = {means[group], squares[group]};
  return groups;
}

inline void normalize_sample(const Norm& norm, Size sample, float* y,
                             float* kept) {
  const Size size = norm.channels, groups = norm.groups;
  const float *x = norm.x, *beta = norm.beta;
  Size first = 0;
  while (first < norm.positions && norm.is_masked(sample, first)) ++first;
  const bool is_empty = first == norm.positions;
  for (Size c = size - 1; c >= 0; --c)
    kept[norm.group_of(c)] = is_empty ? 0 : x[norm.offset(sample, first) + c];

  std::vector<Statistics> statistics = measure_groups(norm, sample, kept);
  if (!std::all_of(statistics.begin(), statistics.end(),
                   std::mem_fn(&Statistics::is_precise))) {
    for (Size group = 0; group < groups; ++group)
      kept[group] += statistics[group].mean;
    statistics = measure_groups(norm, sample, kept);
  }
  for (Size group = 0; group < groups; ++group) {
    kept[groups + group] = statistics[group].mean;
    kept[2 * groups + group] =
        is_empty ? 0 : statistics[group].scale(norm.epsilon);
  }

  const std::vector<float> origins = norm.spread(kept),
                           means = norm.spread(kept + groups);
  std::vector<float> slopes = norm.spread(kept + 2 * groups);
  for (Size c = 0; c < size; ++c) slopes[c] *= norm.gamma[c];
  const float *origin = origins.data(), *mean = means.data(),
              *slope = slopes.data();
  for (Size position = 0; position < norm.positions; ++position) {
    const Size offset = norm.offset(sample, position);
    if (norm.is_masked(sample, position)) {
      std::copy_n(beta, size, y + offset);
      continue;
    }
    for_lanes(size, [=](auto at) {
      at.store(y + offset,
               (at(x + offset) - at(origin) - at(mean)) * at(slope) + at(beta));
    });
  }
}

inline void group_norm(Call& call) {
  const Norm norm(call);
  float* y = call.output({norm.batch, norm.positions, norm.channels});
  std::vector<float> spare(
      call.wants_more_outputs() ? 0 : norm.batch * 3 * norm.groups);
  float* residuals = call.wants_more_outputs()
                         ? call.output({norm.batch, 3, norm.groups})
                         : spare.data();
  norm.for_samples(call, [&](Size, Size sample) {
    float* kept = residuals + sample * 3 * norm.groups;
    if (norm.is_layer_norm()) {
      normalize_row(norm, norm.x + sample * norm.channels,
                    y + sample * norm.channels, kept);
    } else {
      normalize_sample(norm, sample, y, kept);
    }
  });
}

// These two add to `d_weights`, which has gamma's gradient and then beta's.
inline void row_gradient(const Norm& norm, const float* x, const float* kept,
                         const float* dy, float* dx, float* d_weights) {
  const Size size = norm.channels;
  const float origin = kept[0], mean = kept[1], scale = kept[2],
              *gamma = norm.gamma;
  const auto [moment, sum] = sums_over(size, [=](auto at) {
    Floats times_standard = at(dy) * (at(x) - origin - mean) * scale;
    at.add(d_weights, times_standard);
    at.add(d_weights + size, at(dy));
    return Pair{times_standard * at(gamma), at(dy) * at(gamma)};
  });
  const float slope = moment / size * scale, shift = sum / size;
  for_lanes(size, [=](auto at) {
    at.store(dx, scale * (at(dy) * at(gamma) - shift -
                          slope * (at(x) - origin - mean)));
  });
}

inline void sample_gradient(const Norm& norm, Size sample, const float* kept,
                            const float* dy, float* dx, float* d_weights) {
  const Size size = norm.channels;
  const std::vector<float> origins = norm.spread(kept),
                           means = norm.spread(kept + norm.groups),
                           scales = norm.spread(kept + 2 * norm.groups);
  const float *x = norm.x, *gamma = norm.gamma, *origin = origins.data(),
              *mean = means.data(), *scale = scales.data();
  auto sums =
      norm.sum_over_positions(sample, 2 * size, [=](Size offset, float* sum) {
        for_lanes(size, [=](auto at) {
          at.add(sum, at(dy + offset) *
                          (at(x + offset) - at(origin) - at(mean)) * at(scale));
          at.add(sum + size, at(dy + offset));
        });
      });
  for (Size i = 0; i < 2 * size; ++i) d_weights[i] += sums[i];
  const std::vector<float> slopes =
      norm.spread(norm.group_means(sample, &sums[0], gamma).data());
  const std::vector<float> shifts =
      norm.spread(norm.group_means(sample, &sums[size], gamma).data());
  const float *slope = slopes.data(), *shift = shifts.data();

  for (Size position = 0; position < norm.positions; ++position) {
    const Size offset = norm.offset(sample, position);
    if (norm.is_masked(sample, position)) {
      std::fill_n(dx + offset, size, 0.0f);
      add_to(d_weights + size, dy + offset, size);
      continue;
    }
    for_lanes(size, [=](auto at) {
      Floats standard = (at(x + offset) - at(origin) - at(mean)) * at(scale);
      at.store(dx + offset, at(scale) * (at(dy + offset) * at(gamma) -
                                         at(shift) - at(slope) * standard));
    });
  }
}

// Returns the gradients of x, gamma and beta.
inline void group_norm_gradient(Call& call) {
  const Norm norm(call);
  const Size size = norm.channels;
  const Shape shape = {norm.batch, norm.positions, size};
  const float* residuals = call.floats({norm.batch, 3, norm.groups});
  const float* dy = call.floats(shape);
  float* dx = call.output(shape);
  float *d_gamma = call.output_of_zeros({size}),
        *d_beta = call.output_of_zeros({size});
  const Size stride =
      2 * size + 32;  // No two tasks write to one line of cache.
  std::vector<float> by_task(norm.tasks * stride);
  norm.for_samples(call, [&](Size task, Size sample) {
    const float* kept = residuals + sample * 3 * norm.groups;
    if (norm.is_layer_norm()) {
      row_gradient(norm, norm.x + sample * size, kept, dy + sample * size,
                   dx + sample * size, &by_task[task * stride]);
    } else {
      sample_gradient(norm, sample, kept, dy, dx, &by_task[task * stride]);
    }
  });
  for (Size task = 0; task < norm.tasks; ++task) {
    add_to(d_gamma, &by_task[task * stride], size);
    add_to(d_beta, &by_task[task * stride + size], size);
  }
}
