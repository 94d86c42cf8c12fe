// The Osher-Sethian level set: the twin of cpu_fallback/level_set.py, operation for operation.
#include "cells.cuh"

constexpr float FLAT = 1.0f / (1 << 20);

// Along one axis: the first and second central derivative, and Godunov's upwind slope.
struct Derivatives {
    float first, second, upwind;
};

__device__ inline Derivatives along(const float* phi, int stride, float scale, float speed) {
    const float back = (phi[0] - phi[-stride]) * scale, forth = (phi[stride] - phi[0]) * scale;
    const float upwind = speed > 0 ? fmaxf(back, -forth) : fmaxf(-back, forth);
    return {(back + forth) * 0.5f, (forth - back) * scale, fmaxf(upwind, 0.0f)};
}

// The mixed derivative along the axes with strides `a` and `b`.
__device__ inline float mixed(const float* phi, int a, int b, float scale_a, float scale_b) {
    const float twist = (phi[b + a] - phi[b - a]) - (phi[a - b] - phi[-a - b]);
    return twist * (scale_a * scale_b * 0.25f);
}

// One plane's share of curvature * |gradient|^3.
__device__ inline float bend(Derivatives a, Derivatives b, float ab) {
    return (a.second * (b.first * b.first) + b.second * (a.first * a.first))
        - (a.first * b.first) * (ab + ab);
}

// `last_moves` holds, for each grid, the latest step in which a cell changed sign. A grid that
// has converged only copies itself, so the host queues every step without waiting for any.
// Threads of one step may see either value of it: only a running grid writes it, and only upwards.
extern "C" __global__ void level_set_step(
    const float* __restrict__ grids, const float* __restrict__ speeds,
    const bool* __restrict__ band, const float* __restrict__ scales, int slices, int rows,
    int cols, float curvature, float time_step, int step, int patience, int* last_moves,
    float* __restrict__ after
) {
    const Cell cell = this_cell(slices, rows, cols);
    if (!cell.exists) return;
    const float* phi = grids + cell.index;
    const bool is_volume = slices > 1;
    const bool on_border = cell.x == 0 || cell.x == cols - 1 || cell.y == 0 || cell.y == rows - 1
        || (is_volume && (cell.z == 0 || cell.z == slices - 1));
    const int last_move = last_moves[cell.grid];
    if (on_border || !band[cell.index] || step - last_move > patience) {
        after[cell.index] = phi[0];
        return;
    }

    const float speed = speeds[cell.index];
    const float* scale = scales + 3 * cell.grid;
    const Derivatives x = along(phi, 1, scale[2], speed), y = along(phi, cols, scale[1], speed);
    float bent = bend(x, y, mixed(phi, 1, cols, scale[2], scale[1]));
    float central = x.first * x.first + y.first * y.first;
    float laplacian = x.second + y.second;
    float upwind = x.upwind * x.upwind + y.upwind * y.upwind;
    if (is_volume) {
        const int plane = rows * cols;
        const Derivatives z = along(phi, plane, scale[0], speed);
        bent += bend(x, z, mixed(phi, 1, plane, scale[2], scale[0]));
        bent += bend(y, z, mixed(phi, cols, plane, scale[1], scale[0]));
        central += z.first * z.first;
        laplacian += z.second;
        upwind += z.upwind * z.upwind;
    }
    const float smoothing = (bent + FLAT * laplacian) / (central + FLAT);
    const float change = curvature * smoothing - speed * sqrtf(upwind);
    const float value = rounded(phi[0] + time_step * change, 65536.0f);
    after[cell.index] = value;
    if ((value < 0) != (phi[0] < 0) && last_move < step) atomicMax(last_moves + cell.grid, step);
}
