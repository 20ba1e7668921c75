// Lets TORCH_CHECK print an optional number, as torch does itself from 2.6.
#pragma once

#include <c10/util/StringUtil.h>
#include <torch/version.h>

#include <cstdint>
#include <optional>

#if TORCH_VERSION_MAJOR == 2 && TORCH_VERSION_MINOR < 6
namespace c10::detail {

// Specialisations, because torch's templates would not see an overload declared after them.
#define JETWHEEL_PRINT_OPTIONAL(T)                                                              \
  template <>                                                                                   \
  inline std::ostream& _str<std::optional<T>>(std::ostream& out, const std::optional<T>& value) { \
    return value ? out << *value : out << "std::nullopt";                                       \
  }
JETWHEEL_PRINT_OPTIONAL(int32_t)
JETWHEEL_PRINT_OPTIONAL(int64_t)
JETWHEEL_PRINT_OPTIONAL(float)
JETWHEEL_PRINT_OPTIONAL(double)
#undef JETWHEEL_PRINT_OPTIONAL

}  // namespace c10::detail
#endif
