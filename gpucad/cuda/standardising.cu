// Giving each image one mean and spread: the twin of cpu_fallback/standardising.py.
#include "slices.cuh"

extern "C" __global__ void sum_grey(const u8* __restrict__ images, int size, u64* sums) {
    const u8* image = images + i64(blockIdx.x) * size;
    u64 total = 0, squares = 0;
    for (int at = first_item(); at < size; at += item_stride()) {
        const u32 grey = image[at];
        total += grey, squares += grey * grey;
    }
    for (int distance = warpSize / 2; distance; distance /= 2) {
        total += __shfl_xor_sync(0xffffffffu, total, distance);
        squares += __shfl_xor_sync(0xffffffffu, squares, distance);
    }
    if (threadIdx.x % warpSize) return;
    atomicAdd(sums + 2 * blockIdx.x, total);
    atomicAdd(sums + 2 * blockIdx.x + 1, squares);
}

extern "C" __global__ void stretch_grey(
    const u8* __restrict__ images, int size, const u64* __restrict__ sums, double middle,
    double spread, double variance_floor, u8* __restrict__ standardised
) {
    const i64 start = i64(blockIdx.x) * size;
    const double mean = double(sums[2 * blockIdx.x]) / size;
    const double variance = double(sums[2 * blockIdx.x + 1]) / size - mean * mean;
    const float gain = spread / sqrt((variance > 0 ? variance : 0) + variance_floor);
    for (int at = first_item(); at < size; at += item_stride()) {
        const float grey = rintf((float(images[start + at]) - float(mean)) * gain + float(middle));
        standardised[start + at] = grey < 0 ? 0 : grey > 255 ? 255 : int(grey);
    }
}
