#include <sys/time.h>

#include <algorithm>
#include <chrono>
#include <iostream>
#include <string>
#include <vector>

#include <cublas_v2.h>
#include <cuda_runtime.h>

using namespace std;
using namespace std::chrono;

#define CHECK(call) do { if ((call) != cudaSuccess) throw runtime_error(#call); } while (0)
#define BOTH __host__ __device__
#define WIDTH 4

const float gain = 1.5f;
const string title = "a program {";
vector<float> results;
enum Mode { Plain, Doubled };
typedef vector<int> Row;

constexpr int cube(int x) { return x * x * x; }

BOTH float amplify(float x) { return gain * x; }

class Timer {
 public:
  Timer() : start_{steady_clock::now()} {}
  ~Timer() { cout << "}" << endl; }

 private:
  steady_clock::time_point start_;
};

struct Range {
  int low, high;
  Range(int a, int b) : low{a}, high(b) { cout << low; }
  Range(const vector<int>& ends);
  __device__ int length() const { return high - low; }
  string name() const { return to_string(low); }
  friend ostream& operator<<(ostream& out, const Range& range) { return out << range.low; }
  static int made;
};
int Range::made = 0;
Range::Range(const vector<int>& ends) : low(ends[0]), high(ends[1]) {}

static __device__ int read_by_the_host;

__global__ void measure(Range range, Mode mode, float* out) {
  out[0] = amplify(range.length()) * (mode == Doubled ? 2 : 1);
  out[1] = cube(range.low) + sqrt(16) + std::min(range.low, range.high);
}

namespace fill {
template <class T, int N>
__global__ void stamp(T* out) { out[threadIdx.x] = N; }
}  // namespace fill

template <int N>
void launch(float* out) { fill::stamp<float, N><<<1, 1>>>(out); }

#ifdef _WIN32
int wmain(int argc, wchar_t** argv) {
#else
int main(int argc, char** argv) {
#endif
  float* out;
  CHECK(cudaMalloc(&out, 8));
#pragma omp parallel for
  for (int i = 0; i < 2; ++i) fill::stamp<float, 3><<<1, 2>>>(out);
  fill::stamp<int, WIDTH> <<<1, 2>>>((int*)out);
  cudaMemcpyFromSymbol(out, read_by_the_host, 4);
#define AFTER_MAIN 7
}

__global__ void late(int* out) { *out = 100 * __LINE__ + AFTER_MAIN; }
