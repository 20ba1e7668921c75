#pragma once

// y = a * x + y. Returns nullptr, or CUDA's name for what went wrong.
const char* saxpy(float a, const float* x, float* y, int count, bool on_gpu);

int gpu_count();
