// Multiplies a few rows by a matrix that stays the same from step to step.

// The matrix is copied into panels of two vectors' width, so that a tile of the
// product stays in registers. No row's result depends on the other rows.
class PackedMatrix {
 public:
  // The element (i, j) is at `matrix[i * row_stride + j * column_stride]`.
  PackedMatrix(const float* matrix, Size rows, Size columns, Size row_stride,
               Size column_stride)
      : depth_(rows),
        panels_(divide_rounding_up(columns, kPanelWidth)),
        values_(new Pair[panels_ * rows]) {
    for (Size panel = 0; panel < panels_; ++panel) {
      Size first = panel * kPanelWidth,
           count = std::min(kPanelWidth, columns - first);
      for (Size i = 0; i < rows; ++i) {
        float* packed = values_[panel * rows + i].values;
        const float* source = matrix + i * row_stride + first * column_stride;
        for (Size j = 0; j < kPanelWidth; ++j)
          packed[j] = j < count ? source[j * column_stride] : 0;
      }
    }
  }

  // The distance between the rows of a product, which are padded with zeros.
  Size width() const { return panels_ * kPanelWidth; }

  // Writes the product of `count` consecutive rows with the matrix.
  void multiply(const float* rows, Size count, float* product) const {
    for (Size panel = 0; panel < panels_; ++panel) {
      // Tiles of equal height keep the last from being too small to be quick.
      Size tiles = divide_rounding_up(count, kMostRows);
      for (Size row = 0; row < count; --tiles) {
        Size height = divide_rounding_up(count - row, tiles);
        tile<kMostRows>(height, rows + row * depth_, &values_[panel * depth_],
                        product + row * width() + panel * kPanelWidth);
        row += height;
      }
    }
  }

 private:
  static constexpr Size kPanelWidth = 2 * kLanes;
  static constexpr int kMostRows = kLanes == 16 ? 8 : 6;  // As registers allow.

  struct alignas(64) Pair {
    float values[kPanelWidth];
  };

  template <int kRows>
  void tile(Size height, const float* rows, const Pair* panel,
            float* product) const {
    if constexpr (kRows > 1) {
      if (height < kRows) return tile<kRows - 1>(height, rows, panel, product);
    }
    constexpr Lanes<true> left{0, kLanes}, right{kLanes, kLanes};
    Floats lefts[kRows] = {}, rights[kRows] = {};
    const Size depth = depth_;
#pragma GCC unroll 2
    for (Size i = 0; i < depth; ++i) {
      Floats left_values = left(panel[i].values),
             right_values = right(panel[i].values);
#pragma GCC unroll 8
      for (int row = 0; row < kRows; ++row) {
        Floats factor = all(rows[row * depth + i]);
        lefts[row] += factor * left_values;
        rights[row] += factor * right_values;
      }
    }
#pragma GCC unroll 8
    for (int row = 0; row < kRows; ++row) {
      left.store(product + row * width(), lefts[row]);
      right.store(product + row * width(), rights[row]);
    }
  }

  Size depth_, panels_;
  std::unique_ptr<Pair[]> values_;
};
