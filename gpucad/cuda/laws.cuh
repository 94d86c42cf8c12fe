// Laws' texture energy in fixed point. A ratio is |response| × round(2^26 / l3l3), and the sum of a
// window's 49 ratios is rounded to 23 fractional bits.
//
// A tile is done in bands of eight rows. First each thread sums seven rows of ratios down its
// column. Then each takes one mask, one row and half the tile's width, and sums seven columns.
#pragma once
#include "tiles.cuh"

constexpr int MASKS = 8;
constexpr int BAND = 8;
constexpr int RUN = TILE_COLS / 2;

// Four spare words a row put the rows that a warp reads together in different banks.
struct alignas(16) ColumnSums {
    u32 at[MASKS][BAND][THREADS + 4];
};

// A thread's share of a band.
struct Run {
    int mask = threadIdx.x / (2 * BAND);
    int row = threadIdx.x % BAND;
    int first = threadIdx.x / BAND % 2 * RUN;  // among the tile's own columns
};

// l3, e3 and s3 along a row.
struct Filtered {
    int by[3];

    __device__ void load(const TilePixels& pixels, int row) {
        // dp4a wants both sides signed: take 128 from each pixel, and give l3 its 4 × 128 back.
        int centred = pixels.four(row, int(threadIdx.x) - 1) ^ 0x80808080u;
        by[0] = __dp4a(centred, 0x00010201, 512);
        by[1] = __dp4a(centred, 0x000100ff, 0);
        by[2] = __dp4a(centred, 0x00ff02ff, 0);
    }
};

// round(2^26 / level), as float32 division gives it. One Newton step makes the hardware's estimate
// exact for every level up to 16 × 255, without division's tests for special values.
__device__ inline u32 fixed_reciprocal(int level) {
    float estimate = __fdividef(1.0f, level);
    float exact = __fmaf_rn(__fmaf_rn(-float(level), estimate, 1.0f), estimate, estimate);
    return __float2uint_rn(float(1 << 26) * exact);
}

// The ratios of the last rows of a column, and the sum of the last seven.
struct Column {
    Filtered above, middle;
    u32 ratios[BAND][MASKS] = {};
    u32 sums[MASKS] = {};

    // Take in the ratios of `row`, which the caller stores in `slot`.
    __device__ __forceinline__ void slide_down(const TilePixels& pixels, int row, int slot) {
        Filtered below;
        below.load(pixels, row + 1);
        int responses[9];
#pragma unroll
        for (int across = 0; across < 3; ++across) {
            int ends = above.by[across] + below.by[across];
            responses[across] = 2 * middle.by[across] + ends;
            responses[3 + across] = below.by[across] - above.by[across];
            responses[6 + across] = 2 * middle.by[across] - ends;
        }
        u32 reciprocal = fixed_reciprocal(max(responses[0], 1));
#pragma unroll
        for (int mask = 0; mask < MASKS; ++mask) {
            ratios[slot][mask] = abs(responses[mask + 1]) * reciprocal;
            sums[mask] += ratios[slot][mask] - ratios[(slot + 1) % BAND][mask];
        }
        above = middle, middle = below;
    }
};

// Give `sink` every energy of the first `rows` rows of a tile: begin(row), then take(col, energy)
// for each column of this thread's run, then end(). Columns from `cols` on may hold anything.
template <typename Sink>
__device__ __forceinline__ void laws_energies(const TilePixels& pixels, ColumnSums& sums, int rows,
                                              int cols, Sink& sink) {
    const Run run;
    const bool column_needed = int(threadIdx.x & ~31) < cols + 2 * HALO;
    Column column;
    column.above.load(pixels, -4), column.middle.load(pixels, -3);
#pragma unroll
    for (int step = 0; step < 6; ++step) column.slide_down(pixels, step - 3, step);

    for (int top = 0; top < rows; top += BAND) {
        if (column_needed) {
#pragma unroll
            for (int step = 0; step < BAND; ++step) {
                column.slide_down(pixels, top + step + 3, (step + 6) % BAND);
#pragma unroll
                for (int mask = 0; mask < MASKS; ++mask)
                    sums.at[mask][step][threadIdx.x] = column.sums[mask];
            }
        }
        __syncthreads();

        if (sink.begin(top + run.row)) {
            const uint4* quads =
                reinterpret_cast<const uint4*>(&sums.at[run.mask][run.row][run.first]);
            u32 line[RUN + 2 * HALO];
            u32 window = 4;  // half of what the shift drops
#pragma unroll
            for (int at = 0; at < RUN + 2 * HALO; ++at) {
                if (at % 4 == 0) {
                    uint4 quad = quads[at / 4];
                    line[at] = quad.x, line[at + 1] = quad.y;
                    line[at + 2] = quad.z, line[at + 3] = quad.w;
                }
                if (at >= 1) window += line[at] - (at >= 8 ? line[at - 7] : 0);
                if (at >= 7 && at < RUN + 7) sink.take(at - 7, window >> 3);
            }
            sink.end();
        }
        __syncthreads();
    }
}
