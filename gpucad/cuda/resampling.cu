// From the pixels around a box to its working grid, and back: the twins of
// cpu_fallback/resampling.py.
#include "cells.cuh"

constexpr int SUBPIXELS = 256;

// A row of the layout table: where a crop or a box starts in the joined array, and its shape.
struct Extent {
    long long start, slices, rows, cols;
};

// A half-open range in subpixels.
struct Span {
    int low, high;

    __device__ int first() const { return low / SUBPIXELS; }
    __device__ int last() const { return (high - 1) / SUBPIXELS; }
    __device__ long long overlap(int pixel) const {
        return min(high, (pixel + 1) * SUBPIXELS) - max(low, pixel * SUBPIXELS);
    }
};

__device__ inline Span span_at(const int* spans, long long row) {
    return {spans[2 * row], spans[2 * row + 1]};
}

__device__ inline Extent extent_at(const long long* layout, int row) {
    return {layout[4 * row], layout[4 * row + 1], layout[4 * row + 2], layout[4 * row + 3]};
}

extern "C" __global__ void resample(
    const unsigned char* __restrict__ pixels, const long long* __restrict__ layout,
    const int* __restrict__ spans, int slices, int rows, int cols, unsigned char* __restrict__ grids
) {
    const Cell cell = this_cell(slices, rows, cols);
    if (!cell.exists) return;
    const Extent crop = extent_at(layout, cell.grid);
    const long long own = (long long)cell.grid * (slices + rows + cols);
    const Span deep = span_at(spans, own + cell.z);
    const Span tall = span_at(spans, own + slices + cell.y);
    const Span wide = span_at(spans, own + slices + rows + cell.x);

    long long total = 0;
    for (int z = deep.first(); z <= deep.last(); ++z) {
        for (int y = tall.first(); y <= tall.last(); ++y) {
            const unsigned char* line = pixels + crop.start + (z * crop.rows + y) * crop.cols;
            long long sum = 0;
            for (int x = wide.first(); x <= wide.last(); ++x) sum += wide.overlap(x) * line[x];
            total += deep.overlap(z) * tall.overlap(y) * sum;
        }
    }
    const long long volume =
        (long long)(deep.high - deep.low) * (tall.high - tall.low) * (wide.high - wide.low);
    grids[cell.index] = (total + volume / 2) / volume;
}

// The two cells on either side of a pixel's centre, and how far it lies towards the second.
struct Between {
    int before, after;
    float share;
};

__device__ inline Between locate(long long pixel, long long pixels, int cells, int margin) {
    constexpr int HALF = SUBPIXELS / 2;
    const int at =
        (2 * pixel + 1) * (cells - 2 * margin) * HALF / pixels + margin * SUBPIXELS - HALF;
    const int before = at / SUBPIXELS;
    return {before, min(before + 1, cells - 1), float(at % SUBPIXELS) / SUBPIXELS};
}

__device__ inline float mix(float a, float b, float share) { return a + (b - a) * share; }

// Blocks are (box, part): a box's parts stride over its pixels together.
extern "C" __global__ void paint(
    const float* __restrict__ grids, const long long* __restrict__ layout, int slices, int rows,
    int cols, int margin_z, int margin_y, int margin_x, bool* __restrict__ masks
) {
    const Extent box = extent_at(layout, blockIdx.x);
    const float* phi = grids + (long long)blockIdx.x * slices * rows * cols;
    const long long pixels = box.slices * box.rows * box.cols;
    const long long stride = gridDim.y * blockDim.x;
    for (long long at = blockIdx.y * blockDim.x + threadIdx.x; at < pixels; at += stride) {
        const long long line = at / box.cols;
        const Between z = locate(line / box.rows, box.slices, slices, margin_z);
        const Between y = locate(line % box.rows, box.rows, rows, margin_y);
        const Between x = locate(at % box.cols, box.cols, cols, margin_x);
        const auto through = [&](int j, int i) {
            const float* column = phi + j * cols + i;
            return mix(column[z.before * rows * cols], column[z.after * rows * cols], z.share);
        };
        const auto down = [&](int i) {
            return mix(through(y.before, i), through(y.after, i), y.share);
        };
        masks[box.start + at] = mix(down(x.before), down(x.after), x.share) < 0;
    }
}
