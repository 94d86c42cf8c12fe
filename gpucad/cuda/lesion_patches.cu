// A lesion and its surroundings, cleared of calipers and resampled to square cells: the twin of
// cpu_fallback/lesion_patches.py.
#include "slices.cuh"

constexpr int BRIGHT = 128, STEP = 56, FLAT = 16, WIDEST = 4;
constexpr u32 ONE = 1 << 15, GREY = 128;
constexpr int CLEARANCE = 44;
constexpr int BLUR_REACH = 5;

// planes.AXIS.
struct Axis {
    i64 cells;
    double first, step, reach;
};

// planes.WINDOW, and where the window's parts of the scratch buffers begin.
struct Window {
    i64 pixels, tissue, pitch, left, rows, cols;
    i64 mask, mask_top, mask_left, mask_rows, mask_cols, start;
    Axis down, across;
    i64 first_span, first_grey, first_column;
};

// The columns of the window between a whole row's first and last non-zero pixels.
struct __align__(8) Span {
    int first, stop;
};

struct __align__(8) Planes {
    u16 echo, cover, region, unused;
};

struct __align__(4) Blurred {
    u16 echo, cover;
};

// A weighted sum of planes, which rounds to the nearest.
struct Sums {
    u32 echo = ONE / 2, cover = ONE / 2, region = ONE / 2;

    __device__ void add(u32 weight, u32 its_echo, u32 its_cover, u32 its_region = 0) {
        echo += weight * its_echo, cover += weight * its_cover, region += weight * its_region;
    }
    __device__ Planes planes() const {
        return {u16(echo >> 15), u16(cover >> 15), u16(region >> 15), 0};
    }
};

// Copies a line, with each stroke replaced by the grey on either side. The copy may be the line.
__device__ inline void erase_marks(const u8* line, u8* copy, int length, int stride) {
    int previous = copy[0] = line[0];
    for (int at = 1; at < length;) {
        const int here = line[at * stride];
        int value = here, width = 1;
        if (here >= BRIGHT && here >= previous + STEP) {
            for (int ahead = 1; ahead <= min(WIDEST, length - 1 - at); ++ahead) {
                const int after = line[(at + ahead) * stride], fall = here - after;
                if (fall >= STEP) value = (previous + after) / 2, width = ahead;
                if (abs(fall) > FLAT) break;
            }
        }
        for (; width; --width) copy[at++ * stride] = value;
        previous = value;
    }
}

extern "C" __global__ void erase_along_rows(
    const Window* __restrict__ windows, const u8* __restrict__ pixels, Span* __restrict__ spans,
    u8* __restrict__ grey
) {
    const Window& window = windows[blockIdx.x];
    const int left = window.left, cols = window.cols;
    for (int y = first_item(); y < window.rows; y += item_stride()) {
        const u8* line = pixels + window.pixels + y * window.pitch;
        int first = 0, stop = window.pitch;
        while (first < stop && !line[first]) ++first;
        while (first < stop && !line[stop - 1]) --stop;
        spans[window.first_span + y] = {first - left, stop - left};
        erase_marks(line + left, grey + window.first_grey + y * cols, cols, 1);
    }
}

extern "C" __global__ void erase_along_columns(const Window* __restrict__ windows, u8* grey) {
    const Window& window = windows[blockIdx.x];
    for (int x = first_item(); x < window.cols; x += item_stride()) {
        u8* column = grey + window.first_grey + x;
        erase_marks(column, column, window.rows, window.cols);
    }
}

// Calls take(pixel, weight) for each pixel from 0 to size that lies under a cell's tent.
template <typename Take>
__device__ inline void under_tent(const Axis& axis, int cell, int size, Take take) {
    const double centre = axis.first + cell * axis.step, reach = axis.reach;
    const int low = ceil(centre - reach), high = int(floor(centre + reach)) + 1;
    if (high <= 0 || low >= size) return;
    double total = 0, running = 0;
    for (int pixel = low; pixel < high; ++pixel) total += reach - fabs(pixel - centre);
    u32 spent = 0;
    for (int pixel = low; pixel < min(high, size); ++pixel) {
        running += reach - fabs(pixel - centre);
        const u32 due = rint(running / total * ONE);
        if (pixel >= 0) take(pixel, due - spent);
        spent = due;
    }
}

extern "C" __global__ void resample_down(
    const Window* __restrict__ windows, const u8* __restrict__ grey, const Span* __restrict__ spans,
    const u8* __restrict__ masks, const u8* __restrict__ tissue, Planes* __restrict__ columns
) {
    const Window window = windows[blockIdx.x];
    const int cols = window.cols, items = window.down.cells * cols;
    for (int at = first_item(); at < items; at += item_stride()) {
        const int x = at % cols, col = x - window.mask_left;
        const bool meets_box = 0 <= col && col < window.mask_cols;
        Sums sums;
        under_tent(window.down, at / cols, window.rows, [&](int y, u32 weight) {
            const int row = y - window.mask_top;
            const bool in_box = meets_box && 0 <= row && row < window.mask_rows;
            const bool drawn = in_box && masks[window.mask + row * window.mask_cols + col];
            const Span scanned = spans[window.first_span + y];
            bool seen = drawn || (scanned.first <= x && x < scanned.stop);
            if (window.tissue >= 0)
                seen = seen && tissue[window.tissue + y * window.pitch + window.left + x];
            const u32 echo = grey[window.first_grey + y * cols + x] * GREY;
            sums.add(weight, seen * echo, seen * ONE, drawn * ONE);
        });
        columns[window.first_column + at] = sums.planes();
    }
}

__device__ inline int from_border(int y, int x, int rows, int cols) {
    return min(min(y, rows - 1 - y), min(x, cols - 1 - x));
}

extern "C" __global__ void resample_across(
    const Window* __restrict__ windows, const Planes* __restrict__ columns,
    Planes* __restrict__ planes, int* peaks
) {
    const Window window = windows[blockIdx.x];
    const int rows = window.down.cells, cols = window.across.cells;
    int peak = 0;
    for (int at = first_item(); at < rows * cols; at += item_stride()) {
        const int y = at / cols, x = at % cols;
        const Planes* line = columns + window.first_column + y * window.cols;
        Sums sums;
        under_tent(window.across, x, window.cols, [&](int col, u32 weight) {
            const Planes pixel = line[col];
            sums.add(weight, pixel.echo, pixel.cover, pixel.region);
        });
        planes[window.start + at] = sums.planes();
        if (from_border(y, x, rows, cols) >= CLEARANCE) peak = max(peak, int(sums.planes().region));
    }
    if (peak) atomicMax(peaks + blockIdx.x, peak);
}

// The coarse view's tent about the cell at a place along a line. Its weights fold to constants.
template <typename Cell>
__device__ inline Planes blur(const Cell* centre, int place, int length, int stride) {
    constexpr int HEIGHT = BLUR_REACH + 1, TOTAL = HEIGHT * HEIGHT;
    Sums sums;
    u32 running = 0, spent = 0;
#pragma unroll
    for (int tap = -BLUR_REACH; tap <= BLUR_REACH; ++tap) {
        running += HEIGHT - abs(tap);
        const u32 due = (running * ONE + TOTAL / 2) / TOTAL;
        if (0 <= place + tap && place + tap < length) {
            const Cell cell = centre[tap * stride];
            sums.add(due - spent, cell.echo, cell.cover);
        }
        spent = due;
    }
    return sums.planes();
}

extern "C" __global__ void blur_down(
    const Window* __restrict__ windows, const Planes* __restrict__ planes,
    Blurred* __restrict__ blurred
) {
    const Window& window = windows[blockIdx.x];
    const int rows = window.down.cells, cols = window.across.cells;
    for (int at = first_item(); at < rows * cols; at += item_stride()) {
        const Planes cell = blur(planes + window.start + at, at / cols, rows, cols);
        blurred[window.start + at] = {cell.echo, cell.cover};
    }
}

__device__ inline double grey_level(Planes cell) {
    return double(cell.echo) / max(int(cell.cover), 1) * (ONE / GREY);
}

extern "C" __global__ void finish_patches(
    const Window* __restrict__ windows, const Planes* __restrict__ planes,
    const Blurred* __restrict__ blurred, const int* __restrict__ peaks, double* __restrict__ fine,
    double* __restrict__ coarse, bool* __restrict__ inside, bool* __restrict__ seen
) {
    const Window& window = windows[blockIdx.x];
    const int rows = window.down.cells, cols = window.across.cells;
    const int half = peaks[blockIdx.x] - peaks[blockIdx.x] / 2;
    for (int at = first_item(); at < rows * cols; at += item_stride()) {
        const int y = at / cols, x = at % cols;
        const int depth = from_border(y, x, rows, cols);
        const i64 cell = window.start + at;
        fine[cell] = grey_level(planes[cell]);
        coarse[cell] = grey_level(blur(blurred + cell, x, cols, 1));
        inside[cell] = depth >= CLEARANCE && planes[cell].region >= half;
        bool covered = depth > 0;
        if (covered)
            for (int dy = -1; dy <= 1; ++dy)
                for (int dx = -1; dx <= 1; ++dx)
                    covered &= planes[cell + dy * cols + dx].cover >= ONE / 2;
        seen[cell] = covered;
    }
}
