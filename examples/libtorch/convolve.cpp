// Prints what the model from save_model.py gives for a fixed image, as that script does.
#include <ATen/ATen.h>

#include <cstdio>

#ifdef BUILD_LITE_INTERPRETER
#include <torch/csrc/jit/mobile/import.h>
#else
#include <torch/script.h>
#endif

int main(int count, char** arguments) {
  if (count != 2) {
    std::fprintf(stderr, "usage: convolve MODEL\n");
    return 2;
  }
  c10::InferenceMode without_gradients;
#ifdef BUILD_LITE_INTERPRETER
  auto model = torch::jit::_load_for_mobile(arguments[1]);
#else
  auto model = torch::jit::load(arguments[1]);
#endif
  auto image = at::arange(50, at::kFloat).sin().reshape({1, 2, 5, 5});
  auto result = model.forward({image}).toTensor().flatten();
  for (int64_t index = 0; index < result.numel(); ++index) {
    std::printf("%.5f\n", result[index].item<float>());
  }
}
