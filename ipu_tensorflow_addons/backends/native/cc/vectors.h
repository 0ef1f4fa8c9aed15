// Vectors of floats, loops over them, and their elementary functions.

#undef INLINE
#define INLINE inline __attribute__((always_inline))

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));

INLINE Floats all(float value) { return value - Floats{}; }

// The stretch of an array that one vector covers, which is whole unless it is
// the array's last. Lanes past the end read as zero, and are not written.
template <bool kIsWhole>
struct Lanes {
  Size start;
  int count;

  INLINE Floats operator()(const float* array) const {
    Floats values = {};
    std::memcpy(&values, array + start,
                (kIsWhole ? kLanes : count) * sizeof(float));
    return values;
  }

  INLINE void store(float* array, Floats values) const {
    std::memcpy(array + start, &values,
                (kIsWhole ? kLanes : count) * sizeof(float));
  }

  INLINE void add(float* array, Floats values) const {
    store(array, (*this)(array) + values);
  }

  // Starts to load what is `ahead` of these lanes. It need not be in the array.
  INLINE void prefetch(const float* array, Size ahead) const {
    __builtin_prefetch(reinterpret_cast<const void*>(
        reinterpret_cast<uintptr_t>(array + start) + ahead * sizeof(float)));
  }

  // Returns the values, with zeros in any lanes past the end.
  INLINE Floats only(Floats values) const {
    if (!kIsWhole) {
      for (int lane = count; lane < kLanes; ++lane) values[lane] = 0;
    }
    return values;
  }
};

// Calls `body(at)` with each `Lanes` of an array of this size.
template <typename Body>
__attribute__((flatten)) inline void for_lanes(Size size, Body body) {
  Size start = 0;
  for (; start + kLanes <= size; start += kLanes)
    body(Lanes<true>{start, kLanes});
  if (start < size) body(Lanes<false>{start, static_cast<int>(size - start)});
}

INLINE float sum_of(Floats values) {
  float sum = 0;
  for (int lane = 0; lane < kLanes; ++lane) sum += values[lane];
  return sum;
}

// A sum in floats of more terms than this would lose precision.
constexpr Size kMostTerms = 1024;

struct Pair {
  Floats one, two;
};

// Returns the sums over an array of the two parts of `terms(at)`.
template <typename Terms>
INLINE std::pair<double, double> sums_over(Size size, Terms terms) {
  double totals[2] = {};
  for (Size first = 0; first < size; first += kMostTerms) {
    // Two sums take turns, so that an addition need not wait for the last.
    Pair sums = {}, others = {};
    for_lanes(std::min(kMostTerms, size - first), [&](auto at) {
      at.start += first;
      const Pair more = terms(at);
      const Pair next = {sums.one + at.only(more.one),
                         sums.two + at.only(more.two)};
      sums = others;
      others = next;
    });
    totals[0] += sum_of(sums.one + others.one);
    totals[1] += sum_of(sums.two + others.two);
  }
  return {totals[0], totals[1]};
}

// Returns the sum of `term(at)` over an array.
template <typename Term>
INLINE double sum_over(Size size, Term term) {
  return sums_over(size, [&](auto at) { return Pair{term(at), {}}; }).first;
}

inline void add_to(float* sums, const float* terms, Size size) {
  for_lanes(size, [=](auto at) { at.add(sums, at(terms)); });
}

// These hand on a NaN in `x`.
INLINE Floats at_least(Floats x, Floats least) { return x < least ? least : x; }
INLINE Floats at_most(Floats x, Floats most) { return x > most ? most : x; }
INLINE Floats clip(Floats x, float least, float most) {
  return at_most(at_least(x, all(least)), all(most));
}

INLINE Floats sqrt(Floats x) {
#pragma omp simd
  for (int lane = 0; lane < kLanes; ++lane) x[lane] = __builtin_sqrtf(x[lane]);
  return x;
}

// e to the power x, in the form `power * (1 + excess)`.
struct Exponential {
  Floats power, excess;
};

INLINE Exponential split_exp(Floats x) {
  // Adding this leaves a whole number, plus float's bias, in the low bits.
  constexpr float kRounder = 12582912.0f + 127;
  // The logarithm of 2 is their sum. A product with the first is exact.
  constexpr float kLog2High = 0.693359375f, kLog2Low = -2.12194440e-4f;
  x = clip(x, -88.0f, 88.0f);  // At the lower end, `power` is zero.
  Floats rounded = x * 1.44269504f + kRounder;
  Floats whole = rounded - kRounder;
  Floats rest = x - whole * kLog2High - whole * kLog2Low;
  Floats series = all(1.0f / 5040);
  for (float coefficient :
       {1.0f / 720, 1.0f / 120, 1.0f / 24, 1.0f / 6, 0.5f, 1.0f}) {
    series = series * rest + coefficient;
  }
  using Bits = uint32_t __attribute__((vector_size(sizeof(Floats))));
  return {(Floats)((Bits)rounded << 23), series * rest};
}

INLINE Floats exp(Floats x) {
  Exponential e = split_exp(x);
  return e.power * e.excess + e.power;
}

INLINE Floats sigmoid(Floats x) { return 1.0f / (1.0f + exp(-x)); }

INLINE Floats tanh(Floats x) {
  Exponential e = split_exp(2.0f * x);
  Floats less_one = e.power * e.excess + (e.power - 1.0f);  // Exact near 0 too.
  return less_one / (less_one + 2.0f);
}

// Returns the logarithm of a number from 1 to 3, by the series of atanh.
INLINE Floats log_of_small(Floats x) {
  Floats ratio = (x - 1.0f) / (x + 1.0f), square = ratio * ratio;
  Floats series = all(2.0f / 21);
#pragma GCC unroll 10
  for (int odd = 19; odd > 0; odd -= 2) series = series * square + 2.0f / odd;
  return series * ratio;
}
