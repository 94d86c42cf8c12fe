// One thread a cell, over a stack of equal grids. Blocks never straddle two grids.
#pragma once

struct Cell {
    int grid, z, y, x;
    long long index;  // into the whole stack
    bool exists;
};

__device__ inline Cell this_cell(int slices, int rows, int cols) {
    const unsigned cells = slices * rows * cols;
    const unsigned blocks_a_grid = (cells + blockDim.x - 1) / blockDim.x;
    const int grid = blockIdx.x / blocks_a_grid;
    const unsigned at = blockIdx.x % blocks_a_grid * blockDim.x + threadIdx.x;
    const int line = at / cols;
    return {grid, line / rows, line % rows, int(at % cols),
            (long long)grid * cells + at, at < cells};
}

// Rounds to a multiple of 1 / fractions, which is a power of two.
__device__ inline float rounded(float value, float fractions) {
    return rintf(value * fractions) * (1.0f / fractions);
}
