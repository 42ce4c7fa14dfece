// row_sum check|print|bench COLUMNS: the test, the output and the benchmark that such a project would have anyway.
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <numeric>
#include <random>
#include <string>
#include <vector>

#include "row_sum.h"

constexpr int kRows = 2048, kRepeats = 20;

static void require(cudaError_t status) {
  if (status != cudaSuccess) std::fprintf(stderr, "%s\n", cudaGetErrorString(status)), std::exit(2);
}

// As inference engines do, it replays a CUDA graph.
static float microseconds(const float* matrix, float* sums, int columns) {
  cudaStream_t stream;
  cudaGraph_t graph;
  cudaGraphExec_t runnable;
  cudaEvent_t start, stop;
  require(cudaStreamCreate(&stream)), require(cudaEventCreate(&start)), require(cudaEventCreate(&stop));
  require(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  row_sum(matrix, sums, kRows, columns, stream);
  require(cudaStreamEndCapture(stream, &graph)), require(cudaGraphInstantiateWithFlags(&runnable, graph, 0));
  require(cudaGraphLaunch(runnable, stream)), require(cudaEventRecord(start, stream));
  for (int repeat = 0; repeat < kRepeats; ++repeat) require(cudaGraphLaunch(runnable, stream));
  require(cudaEventRecord(stop, stream)), require(cudaEventSynchronize(stop));
  float milliseconds;
  require(cudaEventElapsedTime(&milliseconds, start, stop));
  return 1000 * milliseconds / kRepeats;
}

int main(int count, char** words) {
  if (count != 3) return std::fputs("usage: row_sum check|print|bench COLUMNS\n", stderr), 2;
  const std::string action = words[1];
  const int columns = std::atoi(words[2]);
  std::vector<float> values(size_t(kRows) * columns), found(kRows);
  std::minstd_rand random;
  for (float& value : values) value = std::uniform_real_distribution<float>(-1, 1)(random);

  float *matrix, *sums;
  require(cudaMalloc(&matrix, values.size() * sizeof(float))), require(cudaMalloc(&sums, kRows * sizeof(float)));
  require(cudaMemcpy(matrix, values.data(), values.size() * sizeof(float), cudaMemcpyHostToDevice));
  if (action == "bench") {
    std::printf("name,value,unit\n%d columns,%.3f,us\n", columns, microseconds(matrix, sums, columns));
  } else {
    row_sum(matrix, sums, kRows, columns, nullptr);
  }
  require(cudaMemcpy(found.data(), sums, kRows * sizeof(float), cudaMemcpyDeviceToHost));
  for (int row = 0; row < kRows; ++row) {
    const float* first = &values[size_t(row) * columns];
    const double expected = std::accumulate(first, first + columns, 0.0);
    if (!(std::abs(found[row] - expected) < 1e-3)) return std::printf("row %d is %g, not %g\n", row, found[row], expected), 1;
    if (action == "print") std::printf("%.9g\n", found[row]);
  }
}
