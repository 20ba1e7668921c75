// Uses each restored CUB name the way ATen's kernels do, and compares with plain loops on the host.
#include <cub/cub.cuh>
#include <thrust/iterator/reverse_iterator.h>

#include <algorithm>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <vector>

#include "cub_removed_names.cuh"

namespace wrapped = at_cuda_detail::cub;

void check(cudaError_t status) {
  if (status != cudaSuccess) {
    std::printf("CUDA error: %s\n", cudaGetErrorString(status));
    std::exit(1);
  }
}

#define RUN(function, ...)                          \
  do {                                              \
    size_t bytes = 0;                               \
    check(function(nullptr, bytes, __VA_ARGS__));   \
    OnGpu<char> scratch(std::vector<char>(bytes + 1)); \
    check(function(scratch.data, bytes, __VA_ARGS__)); \
    check(cudaDeviceSynchronize());                 \
  } while (false)

template <typename T>
struct OnGpu {
  T* data;
  explicit OnGpu(const std::vector<T>& values) {
    check(cudaMalloc(&data, (values.size() + 1) * sizeof(T)));
    check(cudaMemcpy(data, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice));
  }
  ~OnGpu() { cudaFree(data); }

  void expect(const char* what, const std::vector<T>& known) const {
    std::vector<T> got(known.size());
    check(cudaMemcpy(got.data(), data, got.size() * sizeof(T), cudaMemcpyDeviceToHost));
    std::printf("%s %s\n", got == known ? "right" : "WRONG", what);
  }
};

struct NonZero {
  __device__ bool operator()(const float& x) const { return x != 0; }
};
struct Widen {
  __device__ int64_t operator()(const uint8_t& x) const { return x; }
};
struct Slice {
  uint32_t length;
  __host__ __device__ uint32_t operator()(uint32_t block) const { return block / length; }
};

// Iterators are also made, advanced and loaded from inside kernels.
__global__ void count_in_kernel(const float* values, int count, int* total) {
  using Load = wrapped::BlockLoad<int, 128, 4, wrapped::BLOCK_LOAD_WARP_TRANSPOSE>;
  __shared__ Load::TempStorage storage;
  wrapped::TransformInputIterator<int, NonZero, const float*> flags(values, NonZero());
  for (int left = count; left > 0; left -= 512, flags += 512) {
    int items[4];
    Load(storage).Load(flags, items, min(left, 512), 0);
    atomicAdd(total, items[0] + items[1] + items[2] + items[3]);
    __syncthreads();
  }
}

void nonzero(int n) {
  const int64_t first = int64_t{1} << 40;  // indices past 32 bits must survive
  std::vector<float> values(n);
  std::vector<int64_t> known;
  for (int i = 0; i < n; ++i) {
    values[i] = std::rand() % 3 * 0.25f;
    if (values[i] != 0) known.push_back(first + i);
  }
  OnGpu<float> input(values);
  OnGpu<int> sum({0}), in_kernel({0}), selected({0});
  OnGpu<int64_t> indices{std::vector<int64_t>(n)};
  wrapped::TransformInputIterator<bool, NonZero, const float*> flags(input.data, NonZero());
  RUN(wrapped::DeviceReduce::Reduce, flags, sum.data, n, wrapped::Sum{}, 0);
  sum.expect("Sum over Transform", {int(known.size())});
  RUN(wrapped::DeviceSelect::Flagged, wrapped::CountingInputIterator<int64_t>(first), flags, indices.data, selected.data, n);
  indices.expect("Counting selected by Transform", known);
  count_in_kernel<<<1, 128>>>(input.data, n, in_kernel.data);
  in_kernel.expect("Transform inside a kernel", {int(known.size())});
}

// The functor gives 0 to 255, and the iterator's own value type must turn that into 0 or 1.
void mask_scan(int n) {
  std::vector<uint8_t> mask(n);
  std::vector<int64_t> known(n);
  for (int i = 0, seen = 0; i < n; ++i) {
    mask[i] = std::rand() % 4 * 85;
    known[i] = seen;
    seen += mask[i] != 0;
  }
  OnGpu<uint8_t> input(mask);
  OnGpu<int64_t> output{std::vector<int64_t>(n)};
  wrapped::TransformInputIterator<bool, Widen, const uint8_t*, int> bits(input.data, Widen());
  RUN(wrapped::DeviceScan::ExclusiveScan, bits, output.data, wrapped::Sum{}, int64_t{0}, n);
  output.expect("Transform converts to its value type", known);
}

void counts_by_key(int n) {
  std::vector<int64_t> keys(n), running(n), totals(n), ones(n, 1);
  for (int i = 0; i < n; ++i) {
    keys[i] = i ? keys[i - 1] + (std::rand() % 5 == 0) : 0;
    running[i] = i && keys[i] == keys[i - 1] ? running[i - 1] + 1 : 1;
  }
  for (int i = n - 1; i >= 0; --i) totals[i] = i + 1 < n && keys[i] == keys[i + 1] ? totals[i + 1] : running[i];
  OnGpu<int64_t> sorted(keys), rising(running), counts{std::vector<int64_t>(n)};
  RUN(wrapped::DeviceScan::InclusiveSumByKey, sorted.data, wrapped::ConstantInputIterator<int64_t>(1), counts.data, n, wrapped::Equality());
  counts.expect("Constant summed by Equality", running);
  auto backwards = thrust::make_reverse_iterator(counts.data + n);
  RUN(wrapped::DeviceScan::InclusiveScanByKey, thrust::make_reverse_iterator(sorted.data + n), backwards, backwards, wrapped::Max(), n, wrapped::Equality());
  counts.expect("Max by key", totals);
  RUN(wrapped::DeviceScan::InclusiveScanByKey, sorted.data, rising.data, counts.data, wrapped::Min(), n, wrapped::Equality());
  counts.expect("Min by key", ones);
}

void slices(int n) {
  std::vector<uint32_t> known(n);
  for (int i = 0; i < n; ++i) known[i] = i % 7 + 1;
  OnGpu<uint32_t> counts{std::vector<uint32_t>(n, 1)};
  using Counting = wrapped::CountingInputIterator<uint32_t, uint32_t>;
  wrapped::TransformInputIterator<uint32_t, Slice, Counting> keys(Counting(0), Slice{7});
  RUN(wrapped::DeviceScan::InclusiveSumByKey, keys, counts.data, counts.data, n, wrapped::Equality());
  counts.expect("Transform over Counting as keys", known);
}

int main() {
  for (int n : {1, 513, 1000003}) {
    nonzero(n);
    mask_scan(n);
    counts_by_key(n);
    slices(n);
  }
}
