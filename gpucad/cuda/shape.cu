// The sums behind a region's shape: the twin of cpu_fallback/shape.py.
#include "slices.cuh"

// planes.REGION, and where the region's rows begin in the scratch buffers.
struct Region {
    i64 start, rows, cols, dy, dx;
    double tall;
    i64 first_row;
};

// Where each part of a row of sums begins.
enum { REGION = 0, MOMENTS = 4, BOUNDS = 9, HULL = 13, DIAMETERS = 17, COLUMNS = 19 };

// A row's two reaches are how far its pixels get towards the left and the right, counted from the
// opposite edge. Both are 0 for an empty row.
extern "C" __global__ void count_pixels(
    const u8* __restrict__ masks, const Region* __restrict__ regions, u64* counts, int* reaches
) {
    const Region region = regions[blockIdx.x];
    const int rows = region.rows, cols = region.cols, dy = region.dy, dx = region.dx;
    const u8* mask = masks + region.start;
    reaches += 2 * region.first_row;
    u64 sums[BOUNDS] = {};
    for (int at = first_item(); at < rows * cols; at += item_stride()) {
        if (!mask[at]) continue;
        const int y = at / cols, x = at % cols;
        const bool continues = x + 1 < cols && mask[at + 1];
        if (x == 0 || !mask[at - 1]) atomicMax(reaches + 2 * y, cols - x);
        if (!continues) atomicMax(reaches + 2 * y + 1, x + 1);
        sums[REGION] += 1;
        sums[REGION + 1] += continues;
        sums[REGION + 2] += y + 1 < rows && mask[at + cols];
        if (y + dy < rows) {
            const u8* below = mask + at + dy * cols;
            sums[REGION + 3] += (x + dx < cols && below[dx]) + (x >= dx && below[-dx]);
        }
        sums[MOMENTS] += y, sums[MOMENTS + 1] += x;
        sums[MOMENTS + 2] += i64(y) * y, sums[MOMENTS + 3] += i64(x) * x;
        sums[MOMENTS + 4] += i64(x) * y;
    }
    if (!sums[REGION]) return;
#pragma unroll
    for (int i = 0; i < BOUNDS; ++i) atomicAdd(counts + i64(blockIdx.x) * BOUNDS + i, sums[i]);
}

template <typename T, typename Join>
__device__ inline T over_warp(T value, Join join) {
    for (int distance = 16; distance; distance /= 2)
        value = join(value, __shfl_xor_sync(0xffffffffu, value, distance));
    return value;
}

// In half pixels, with x counted from the flank's own side.
struct Corner {
    int y, x;
};

// Lists one side's corners from top to bottom, and returns how many there are.
__device__ inline int flank(const int* reach, int top, int bottom, int cols, Corner* chain) {
    int count = 0;
    for (int row = top; row < bottom; ++row) {
        const int margin = cols - reach[2 * row];
        if (margin == cols) continue;
        for (int step = -1; step <= 1; ++step) {
            Corner next = {2 * row + step, 2 * margin - (step == 0)};
            if (count && chain[count - 1].y == next.y) {
                --count;
                next.x = min(next.x, chain[count].x);
            }
            for (; count >= 2; --count) {
                const Corner from = chain[count - 2], last = chain[count - 1];
                const i64 inward = i64(last.x - from.x) * (next.y - from.y);
                if (inward < i64(next.x - from.x) * (last.y - from.y)) break;
            }
            chain[count++] = next;
        }
    }
    return count;
}

// One warp a region. Two lanes build the flanks, and all share the work on rows, edges and corners.
extern "C" __global__ void wrap_hull(
    const Region* __restrict__ regions, const u64* __restrict__ counts, int* reaches,
    Corner* corners, double* __restrict__ sums
) {
    __shared__ int lengths[2];
    const Region region = regions[blockIdx.x];
    const int rows = region.rows, cols = region.cols, lane = threadIdx.x;
    counts += i64(blockIdx.x) * BOUNDS, sums += i64(blockIdx.x) * COLUMNS;
    reaches += 2 * region.first_row, corners += 6 * region.first_row;
    if (!counts[REGION]) return;
    const auto least = [](auto a, auto b) { return a < b ? a : b; };
    const auto greatest = [](auto a, auto b) { return a < b ? b : a; };

    int top = rows, bottom = 0, left = cols, right = 0;
    for (int y = lane; y < rows; y += warpSize) {
        if (!reaches[2 * y]) continue;
        top = min(top, y), bottom = y + 1;
        left = min(left, cols - reaches[2 * y]), right = max(right, reaches[2 * y + 1]);
    }
    top = over_warp(top, least), bottom = over_warp(bottom, greatest);
    left = over_warp(left, least), right = over_warp(right, greatest);

    if (lane < 2)
        lengths[lane] = flank(reaches + lane, top, bottom, cols, corners + lane * 3 * rows);
    __syncthreads();
    for (int side = 0; side < 2; ++side) {
        const Corner* chain = corners + side * 3 * rows;
        for (int edge = lane; edge < lengths[side] - 1; edge += warpSize) {
            const Corner from = chain[edge], to = chain[edge + 1];
            const i64 dy = to.y - from.y, dx = to.x - from.x;
            for (int row = (from.y + 2) / 2; row <= to.y / 2; ++row) {
                const i64 margin = (from.x * dy + dx * (2 * row - from.y) + 2 * dy - 1) / (2 * dy);
                reaches[2 * row + side] = cols - margin;
            }
        }
    }
    __syncthreads();

    // The hull's pixels in row y from which a step of (dy, dx) stays in the hull.
    const auto overlap = [&](int y, int dy, int dx) {
        if (y + dy >= bottom) return 0;
        const int *row = reaches + 2 * y, *other = row + 2 * dy;
        return max(min(row[0], other[0] + dx) + min(row[1], other[1] - dx) - cols, 0);
    };
    i64 hull[4] = {};
    for (int y = top + lane; y < bottom; y += warpSize) {
        hull[0] += overlap(y, 0, 0), hull[1] += overlap(y, 0, 1), hull[2] += overlap(y, 1, 0);
        hull[3] += overlap(y, region.dy, region.dx) + overlap(y, region.dy, -region.dx);
    }

    // The right flank, mirrored and from the bottom up, continues the left one.
    const int lefts = lengths[0], all = lefts + lengths[1];
    const auto corner = [&](int i) {
        if (i < lefts) return corners[i];
        const Corner mirrored = corners[3 * rows + all - 1 - i];
        return Corner{mirrored.y, 2 * (cols - 1) - mirrored.x};
    };
    const double tall = region.tall;
    double longest = 0, narrowest = 1e300;
    for (int i = lane; i < all; i += warpSize) {
        const Corner here = corner(i), before = corner(i ? i - 1 : all - 1);
        const i64 dy = before.y - here.y, dx = before.x - here.x;
        i64 reach = 0;
        for (int j = 0; j < all; ++j) {
            const Corner other = corner(j);
            const i64 down = other.y - here.y, across = other.x - here.x;
            const i64 cross = down * dx - across * dy;
            longest = greatest(longest, down * tall * (down * tall) + across * across);
            reach = greatest(reach, greatest(cross, -cross));
        }
        if (!reach) continue;
        narrowest = least(narrowest, reach * tall / sqrt(dy * tall * (dy * tall) + dx * dx));
    }
    longest = over_warp(longest, greatest), narrowest = over_warp(narrowest, least);
#pragma unroll
    for (int i = 0; i < 4; ++i) hull[i] = over_warp(hull[i], [](i64 a, i64 b) { return a + b; });

    if (lane) return;
    for (int i = 0; i < BOUNDS; ++i) sums[i] = counts[i];
    sums[BOUNDS] = top, sums[BOUNDS + 1] = bottom;
    sums[BOUNDS + 2] = left, sums[BOUNDS + 3] = right;
#pragma unroll
    for (int i = 0; i < 4; ++i) sums[HULL + i] = hull[i];
    sums[DIAMETERS] = sqrt(longest) / 2, sums[DIAMETERS + 1] = narrowest / 2;
}
