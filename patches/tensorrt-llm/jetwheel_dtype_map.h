// c10::getStringToDtypeMap for a torch that lacks it.
#pragma once

#include <c10/core/ScalarType.h>

#include <cstdio>
#include <map>
#include <stdexcept>
#include <string>

namespace jetwheel {

class DtypeMap : public std::map<std::string, c10::ScalarType> {
 public:
  using map::map;

  // The casters that call this are noexcept, so it cannot throw. They turn end() into a
  // TypeError that does not say which value was wrong.
  const_iterator find(const std::string& name) const {
    const auto found = map::find(name);
    if (found == end()) {
      std::fprintf(stderr, "%s\n", unknown(name).c_str());
    }
    return found;
  }

  const c10::ScalarType& at(const std::string& name) const {
    const auto found = map::find(name);
    if (found == end()) {
      throw std::out_of_range(unknown(name));
    }
    return found->second;
  }

 private:
  std::string unknown(const std::string& name) const {
    std::string message = "'" + name + "' is not a dtype of this torch. Use one of:";
    for (const auto& entry : *this) {
      message += " " + entry.first;
    }
    return message + ".";
  }
};

}  // namespace jetwheel

namespace c10 {

// A template, so that a call goes to torch's own function wherever there is one.
template <typename = void>
const jetwheel::DtypeMap& getStringToDtypeMap() {
  using T = ScalarType;
  static const jetwheel::DtypeMap names{
      {"bool", T::Bool},
      {"int8", T::Char},
      {"int16", T::Short}, {"short", T::Short},
      {"int32", T::Int}, {"int", T::Int},
      {"int64", T::Long}, {"long", T::Long},
      {"uint1", T::UInt1}, {"bit", T::UInt1},
      {"uint2", T::UInt2},
      {"uint3", T::UInt3},
      {"uint4", T::UInt4},
      {"uint5", T::UInt5},
      {"uint6", T::UInt6},
      {"uint7", T::UInt7},
      {"uint8", T::Byte},
      {"uint16", T::UInt16},
      {"uint32", T::UInt32},
      {"uint64", T::UInt64},
      {"float8_e4m3fn", T::Float8_e4m3fn},
      {"float8_e4m3fnuz", T::Float8_e4m3fnuz},
      {"float8_e5m2", T::Float8_e5m2},
      {"float8_e5m2fnuz", T::Float8_e5m2fnuz},
      {"bfloat16", T::BFloat16},
      {"float16", T::Half}, {"half", T::Half},
      {"float32", T::Float}, {"float", T::Float},
      {"float64", T::Double}, {"double", T::Double},
      {"complex32", T::ComplexHalf}, {"chalf", T::ComplexHalf},
      {"complex64", T::ComplexFloat}, {"cfloat", T::ComplexFloat},
      {"complex128", T::ComplexDouble}, {"cdouble", T::ComplexDouble},
      {"qint8", T::QInt8},
      {"qint32", T::QInt32},
      {"quint2x4", T::QUInt2x4},
      {"quint4x2", T::QUInt4x2},
      {"quint8", T::QUInt8},
      {"bits1x8", T::Bits1x8},
      {"bits2x4", T::Bits2x4},
      {"bits4x2", T::Bits4x2},
      {"bits8", T::Bits8},
      {"bits16", T::Bits16},
  };
  return names;
}

}  // namespace c10
