// The sums behind the 3D features: the twins of cpu_fallback/volume.py, which gives the arithmetic.
#include "cells.cuh"

typedef unsigned long long u64;

constexpr int MASKS = 27;
constexpr int WINDOW = 7;
constexpr int REACH = 4;
constexpr int DROPPED_BITS = 10;

// Vector 0 is l3, 1 is e3 and 2 is s3.
__device__ inline int apply(int vector, int a, int b, int c) {
    return vector == 0 ? 2 * b + (a + c) : vector == 1 ? c - a : 2 * b - (a + c);
}

// The sum of the last seven values.
struct Window {
    unsigned values[WINDOW] = {}, sum = 0;

    __device__ void slide(unsigned value) {
        sum += value - values[0];
#pragma unroll
        for (int i = 1; i < WINDOW; ++i) values[i - 1] = values[i];
        values[WINDOW - 1] = value;
    }
};

// For the three masks that begin with the vectors `through` and `down`, sums the ratios of seven
// slices into (grids, 3, slices, rows, cols). A thread walks through the slices at one row and column.
extern "C" __global__ void laws_ratios(
    const unsigned char* __restrict__ grids, int slices, int rows, int cols, int through, int down,
    unsigned* __restrict__ deep
) {
    const Cell cell = this_cell(1, rows - 2, cols - 2);
    if (!cell.exists) return;
    const long long area = rows * cols, voxels = slices * area, at = (cell.y + 1) * cols + cell.x + 1;
    const unsigned char* centre = grids + cell.grid * voxels + at;
    deep += 3 * cell.grid * voxels + at;

    int before[4] = {}, middle[4] = {};  // within a slice: the three masks' responses, then l3l3
    Window windows[3];
#pragma unroll 7
    for (int z = 0; z < slices; ++z, centre += area) {
        int levels[3], columns[3], after[4];
#pragma unroll
        for (int i = 0; i < 3; ++i) {
            const int a = centre[i - 1 - cols], b = centre[i - 1], c = centre[i - 1 + cols];
            levels[i] = apply(0, a, b, c), columns[i] = apply(down, a, b, c);
        }
        after[3] = apply(0, levels[0], levels[1], levels[2]);
        const int level = max(apply(0, before[3], middle[3], after[3]), 1);
        const unsigned reciprocal = __float2uint_rn(float(1 << 30) / float(level));
        before[3] = middle[3], middle[3] = after[3];
#pragma unroll
        for (int m = 0; m < 3; ++m) {
            after[m] = apply(m, columns[0], columns[1], columns[2]);
            const unsigned response = abs(apply(through, before[m], middle[m], after[m]));
            windows[m].slide((response * reciprocal + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS);
            if (z >= 2 * REACH) deep[m * voxels + (z - REACH) * area] = windows[m].sum;
            before[m] = middle[m], middle[m] = after[m];
        }
    }
}

// Finishes those windows, and adds up their squares. A thread walks down the rows at one slice and
// column, for mask `first_mask + blockIdx.y`.
extern "C" __global__ void laws_squares(
    const unsigned* __restrict__ deep, const bool* __restrict__ counted, int slices, int rows,
    int cols, int first_mask, u64* sums
) {
    const Cell cell = this_cell(1, slices - 2 * REACH, cols - 2 * REACH);
    const long long voxels = (long long)slices * rows * cols;
    const long long at = (long long)(cell.y + REACH) * rows * cols + cell.x + REACH;
    deep += (3 * cell.grid + blockIdx.y) * voxels + at;
    counted += cell.grid * voxels + at;

    u64 high = 0, low = 0;
    Window window;
#pragma unroll 7
    for (int y = 1; y < (cell.exists ? rows - 1 : 0); ++y) {
        unsigned across = 0;
#pragma unroll
        for (int x = 1 - REACH; x < REACH; ++x) across += deep[y * cols + x];
        window.slide(across);
        if (y >= WINDOW && counted[(y + 1 - REACH) * cols]) {
            const u64 square = u64(window.sum) * window.sum;
            high += square >> 32, low += unsigned(square);
        }
    }
    for (int distance = 16; distance; distance /= 2) {
        high += __shfl_xor_sync(~0u, high, distance);
        low += __shfl_xor_sync(~0u, low, distance);
    }
    if (threadIdx.x % 32 == 0) {
        sums += 2 * (MASKS * cell.grid + first_mask + blockIdx.y);
        atomicAdd(sums, high);
        atomicAdd(sums + 1, low);
    }
}

// A thread walks along one row, and the cubes between it and the next row and slice.
extern "C" __global__ void solid_sums(
    const bool* __restrict__ regions, int slices, int rows, int cols, u64* cubes, int* __restrict__ lines
) {
    __shared__ unsigned histogram[256];
    for (int cube = threadIdx.x; cube < 256; cube += blockDim.x) histogram[cube] = 0;
    __syncthreads();

    const Cell cell = this_cell(1, slices - 1, rows - 1);
    if (cell.exists) {
        const long long line = ((long long)cell.grid * slices + cell.y) * rows + cell.x;
        const bool *near = regions + line * cols, *far = near + rows * cols;
        int count = 0, places = 0, squares = 0, first = 0, last = 0;
        unsigned cube = 0, full = 0;
        for (int x = 0; x < cols; ++x) {
            cube = cube >> 4 | (near[x] | near[cols + x] << 1 | far[x] << 2 | far[cols + x] << 3) << 4;
            if (cube == 255) ++full;
            else if (cube) atomicAdd(&histogram[cube], 1u);
            if (near[x]) first = count ? first : x, last = x, ++count, places += x, squares += x * x;
        }
        if (full) atomicAdd(&histogram[255], full);
        int* own = lines + 5 * line;
        own[0] = count, own[1] = places, own[2] = squares, own[3] = first, own[4] = last;
    }
    __syncthreads();
    for (int cube = threadIdx.x; cube < 256; cube += blockDim.x)
        if (histogram[cube]) atomicAdd(cubes + 256 * cell.grid + cube, u64(histogram[cube]));
}
