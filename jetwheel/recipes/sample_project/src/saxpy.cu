#include "saxpy.h"

#include <cuda_runtime.h>

__host__ __device__ inline float scaled_sum(float a, float x, float y) { return a * x + y; }

__global__ void saxpy_kernel(float a, const float* x, float* y, int count) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) y[i] = scaled_sum(a, x[i], y[i]);
}

const char* saxpy(float a, const float* x, float* y, int count, bool on_gpu) {
  if (!on_gpu || count == 0) {
    for (int i = 0; i < count; ++i) y[i] = scaled_sum(a, x[i], y[i]);
    return nullptr;
  }
  size_t bytes = count * sizeof(float);
  float* both = nullptr;
  cudaError_t status = cudaMalloc(&both, 2 * bytes);
  if (!status) status = cudaMemcpy(both, x, bytes, cudaMemcpyHostToDevice);
  if (!status) status = cudaMemcpy(both + count, y, bytes, cudaMemcpyHostToDevice);
  if (!status) {
    saxpy_kernel<<<(count + 255) / 256, 256>>>(a, both, both + count, count);
    status = cudaGetLastError();
  }
  if (!status) status = cudaMemcpy(y, both + count, bytes, cudaMemcpyDeviceToHost);
  cudaFree(both);
  return status ? cudaGetErrorString(status) : nullptr;
}

int gpu_count() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}
