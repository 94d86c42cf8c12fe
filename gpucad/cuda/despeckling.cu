// Anisotropic diffusion and the stick filter: the twins of cpu_fallback/despeckling.py.
#include "cells.cuh"

__device__ inline float flux(float rise, float weight, float edge_squared) {
    const float pull = weight * rise;
    return pull * edge_squared / (edge_squared + pull * rise);
}

// A cell's net inflow along one axis, on which it lies at `at` of `size`.
__device__ inline float inflow(
    const float* grey, int stride, int at, int size, float scale, float edge_squared
) {
    const float weight = scale * scale;
    const float ahead = at + 1 < size ? flux(grey[stride] - grey[0], weight, edge_squared) : 0.0f;
    const float behind = at > 0 ? flux(grey[0] - grey[-stride], weight, edge_squared) : 0.0f;
    return ahead - behind;
}

extern "C" __global__ void diffusion_step(
    const float* __restrict__ grids, const float* __restrict__ scales, int slices, int rows,
    int cols, float edge_squared, float rate, float* __restrict__ after
) {
    const Cell cell = this_cell(slices, rows, cols);
    if (!cell.exists) return;
    const float* grey = grids + cell.index;
    const float* scale = scales + 3 * cell.grid;
    float gain = inflow(grey, 1, cell.x, cols, scale[2], edge_squared);
    gain += inflow(grey, cols, cell.y, rows, scale[1], edge_squared);
    gain += inflow(grey, rows * cols, cell.z, slices, scale[0], edge_squared);
    after[cell.index] = rounded(grey[0] + rate * gain, 256.0f);
}

extern "C" __global__ void sticks(
    const unsigned char* __restrict__ grids, const int* __restrict__ offsets, int count, int length,
    int slices, int rows, int cols, unsigned char* __restrict__ filtered
) {
    const Cell cell = this_cell(slices, rows, cols);
    if (!cell.exists) return;
    const unsigned char* plane = grids + cell.index - (cell.y * cols + cell.x);
    int best = 0;
    for (int stick = 0; stick < count; ++stick) {
        int total = 0;
        for (int point = 0; point < length; ++point, offsets += 2) {
            const int y = min(max(cell.y + offsets[0], 0), rows - 1);
            const int x = min(max(cell.x + offsets[1], 0), cols - 1);
            total += plane[y * cols + x];
        }
        best = max(best, total);
    }
    filtered[cell.index] = (best + length / 2) / length;
}
