// Every kernel. library.cc includes this in a namespace that defines `kLanes`,
// the number of floats in a vector. So none of these files has a guard.

// clang-format off
#include "vectors.h"
#include "products.h"

#include "ctc.h"
#include "normalization.h"
#include "recurrent.h"
#include "updates.h"
// clang-format on

constexpr NamedKernel kKernels[] = {
    {"adam", adam},
    {"ctc", ctc},
    {"ctc_gradient", ctc_gradient},
    {"group_norm", group_norm},
    {"group_norm_gradient", group_norm_gradient},
    {"gru", gru},
    {"gru_gradient", gru_gradient},
    {"lamb", lamb},
    {"lstm", lstm},
    {"lstm_gradient", lstm_gradient},
    {"momentum", momentum},
};
