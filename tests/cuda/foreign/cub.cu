// Each block of 128 threads works on its own 512 elements.

#include <cub/block/block_histogram.cuh>
#include <cub/block/block_load.cuh>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_reduce.cuh>
#include <cub/block/block_scan.cuh>
#include <cub/block/block_store.cuh>

constexpr int kThreads = 128;
constexpr int kItems = 4;

template <typename T>
struct Items {
  __device__ explicit Items(const T* from) {
    using Load = cub::BlockLoad<T, kThreads, kItems, cub::BLOCK_LOAD_WARP_TRANSPOSE>;
    __shared__ typename Load::TempStorage storage;
    Load(storage).Load(from + blockIdx.x * kThreads * kItems, own);
  }

  __device__ void store(T* to) {
    using Store = cub::BlockStore<T, kThreads, kItems, cub::BLOCK_STORE_TRANSPOSE>;
    __shared__ typename Store::TempStorage storage;
    Store(storage).Store(to + blockIdx.x * kThreads * kItems, own);
  }

  T own[kItems];
};

template <typename T>
__device__ void sum(const T* x, T* y) {
  using Reduce = cub::BlockReduce<T, kThreads>;
  __shared__ typename Reduce::TempStorage storage;
  Items<T> items(x);
  const T total = Reduce(storage).Sum(items.own);
  if (threadIdx.x == 0) y[blockIdx.x] = total;
}

template <typename T>
__device__ void scan(const T* x, T* y) {
  using Scan = cub::BlockScan<T, kThreads, cub::BLOCK_SCAN_WARP_SCANS>;
  __shared__ typename Scan::TempStorage storage;
  Items<T> items(x);
  Scan(storage).InclusiveSum(items.own, items.own);
  items.store(y);
}

extern "C" __global__ void sum_float32(const float* x, float* y) { sum(x, y); }
extern "C" __global__ void sum_int32(const int* x, int* y) { sum(x, y); }
extern "C" __global__ void scan_float32(const float* x, float* y) { scan(x, y); }
extern "C" __global__ void scan_int64(const long long* x, long long* y) { scan(x, y); }

extern "C" __global__ void sort_float32(const float* x, float* y) {
  using Sort = cub::BlockRadixSort<float, kThreads, kItems>;
  __shared__ Sort::TempStorage storage;
  Items<float> items(x);
  Sort(storage).Sort(items.own);
  items.store(y);
}

extern "C" __global__ void histogram_int32(const int* x, int* y) {
  using Histogram = cub::BlockHistogram<int, kThreads, kItems, kThreads, cub::BLOCK_HISTO_ATOMIC>;
  __shared__ Histogram::TempStorage storage;
  __shared__ int counts[kThreads];
  Items<int> items(x);
  Histogram(storage).Histogram(items.own, counts);
  __syncthreads();
  y[blockIdx.x * kThreads + threadIdx.x] = counts[threadIdx.x];
}
