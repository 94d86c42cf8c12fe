// One layer of a small convolutional network: the twin of cpu_fallback/convolution.py.
#include "cells.cuh"

// A thread applies GROUP filters to one pixel, so that it reads each neighbourhood once for all.
constexpr int GROUP = 8;

extern "C" __global__ void convolve(
    const float* __restrict__ planes, const float* __restrict__ weights,
    const float* __restrict__ bias, int channels, int filters, int rows, int cols, float least,
    float* __restrict__ out
) {
    const Cell cell = this_cell((filters + GROUP - 1) / GROUP, rows, cols);
    if (!cell.exists) return;
    const int first = cell.z * GROUP, area = rows * cols, pixel = cell.y * cols + cell.x;

    float totals[GROUP];
#pragma unroll
    for (int f = 0; f < GROUP; ++f) totals[f] = first + f < filters ? bias[first + f] : 0.0f;

    for (int c = 0; c < channels; ++c) {
        const float* centre = planes + ((long long)cell.grid * channels + c) * area + pixel;
        float v[9];
#pragma unroll
        for (int k = 0; k < 9; ++k) {
            const int dy = k / 3 - 1, dx = k % 3 - 1, y = cell.y + dy, x = cell.x + dx;
            v[k] = y >= 0 && y < rows && x >= 0 && x < cols ? centre[dy * cols + dx] : 0.0f;
        }
#pragma unroll
        for (int f = 0; f < GROUP; ++f) {
            if (first + f >= filters) continue;
            const float* w = weights + ((first + f) * channels + c) * 9;
            const float above = w[0] * v[0] + w[1] * v[1] + w[2] * v[2];
            const float level = w[3] * v[3] + w[4] * v[4] + w[5] * v[5];
            const float below = w[6] * v[6] + w[7] * v[7] + w[8] * v[8];
            totals[f] += above + level + below;
        }
    }

    float* own = out + ((long long)cell.grid * filters + first) * area + pixel;
#pragma unroll
    for (int f = 0; f < GROUP; ++f) {
        if (first + f < filters) own[f * area] = fmaxf(rounded(totals[f], 1024.0f), least);
    }
}
