#include <saxpy_core.h>

#include <cmath>
#include <stdexcept>

namespace saxpy_core {

#ifdef WITH_CUDA
bool saxpy_on_gpu(float a, const std::vector<float>& x, std::vector<float>& y);
#else
static bool saxpy_on_gpu(float, const std::vector<float>&, std::vector<float>&) { return false; }
std::vector<int> gpu_targets() { return {}; }
#endif

bool saxpy(float a, const std::vector<float>& x, std::vector<float>& y) {
  if (x.size() != y.size()) throw std::invalid_argument("x and y differ in length");
  if (saxpy_on_gpu(a, x, y)) return true;
#ifdef USE_EXTENDED_PRECISION
  for (std::size_t i = 0; i < x.size(); ++i) y[i] = std::fmal(a, x[i], y[i]);
#else
  for (std::size_t i = 0; i < x.size(); ++i) y[i] += a * x[i];
#endif
  return false;
}

bool fast_math() {
#ifdef USE_FAST_MATH
  return true;
#else
  return false;
#endif
}

}  // namespace saxpy_core
