// jetwheel_fp4.h: ::jetwheel::kFp4 is torch's FP4 dtype. Where torch has none, it equals no
// dtype and raises an error when it is used as one.
#pragma once

#include <c10/core/ScalarType.h>
#include <c10/util/Exception.h>

#include <ostream>

namespace jetwheel {

struct NoFp4 {
  operator c10::ScalarType() const {
    C10_THROW_ERROR(
        NotImplementedError,
        "This operator needs FP4, and TensorRT-LLM was built against a torch without it. "
        "Build it against torch 2.8 or later, or use a model that is not quantised to FP4.");
  }

  friend constexpr bool operator==(c10::ScalarType, NoFp4) { return false; }
  friend constexpr bool operator==(NoFp4, c10::ScalarType) { return false; }
  friend constexpr bool operator!=(c10::ScalarType, NoFp4) { return true; }
  friend constexpr bool operator!=(NoFp4, c10::ScalarType) { return true; }
  friend std::ostream& operator<<(std::ostream& out, NoFp4) {
    return out << "FP4 (needs a build against torch 2.8 or later)";
  }
};

template <typename Types>
constexpr auto fp4_among(int) -> decltype(Types::Float4_e2m1fn_x2) {
  return Types::Float4_e2m1fn_x2;
}

template <typename Types>
constexpr NoFp4 fp4_among(...) {
  return {};
}

inline constexpr auto kFp4 = fp4_among<c10::ScalarType>(0);

}  // namespace jetwheel
