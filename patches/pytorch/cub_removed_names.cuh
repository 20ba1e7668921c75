// Added by jetwheel: the names that CUB 3 (CUDA 13) removed, in terms of their successors.
// ATen keeps its copy of CUB in at_cuda_detail, so no other user of CUB sees these.
#pragma once

#include <cub/version.cuh>

#if CUB_VERSION >= 300000

#include <cstddef>
#include <cuda/functional>
#include <cuda/std/functional>
#include <thrust/iterator/constant_iterator.h>
#include <thrust/iterator/counting_iterator.h>
#include <thrust/iterator/transform_iterator.h>

namespace at_cuda_detail::cub {

using Sum = ::cuda::std::plus<>;
using Max = ::cuda::maximum<>;
using Min = ::cuda::minimum<>;
using Equality = ::cuda::std::equal_to<>;

// Value is named, not deduced: callers rely on the functor's result being converted to it.
// Offset is unused, since Thrust's difference types are at least as wide as any that ATen asks for.
template <typename Value, typename Functor, typename Input, typename Offset = std::ptrdiff_t>
using TransformInputIterator = ::thrust::transform_iterator<Functor, Input, Value, Value>;

template <typename Value, typename Offset = std::ptrdiff_t>
using CountingInputIterator = ::thrust::counting_iterator<Value>;

template <typename Value, typename Offset = std::ptrdiff_t>
using ConstantInputIterator = ::thrust::constant_iterator<Value>;

}  // namespace at_cuda_detail::cub

#endif
