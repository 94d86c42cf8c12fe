// Local binary patterns. Each thread walks down a column with a 7×7 window in registers.
#pragma once
#include "rings.cuh"

constexpr int LBP_BINS = 10 + 18 + 26;

// The rows of one turn of the loop. More would save moves, but overflow the instruction cache.
constexpr int STRIDE = 4;

// Seven pixels of a row around a thread's column, held so that two neighbours share half a word.
struct Neighbours {
    u32 words[4];  // from columns −3, −2, 1 and 2

    __device__ void load(const TilePixels& pixels, int row, int col) {
        words[0] = pixels.four(row, col - 3), words[2] = pixels.four(row, col + 1);
        words[1] = __funnelshift_r(words[0], words[2], 8), words[3] = words[2] >> 8;
    }

    // sum + a × pixel[col] + b × pixel[col + 1]
    __device__ u32 add_pair(u32 sum, int col, u32 a, u32 b) const {
        int at = col + 3;
        u32 word = words[at / 4 * 2 + at % 2], weights = a | b << 16;
        return at & 2 ? __dp2a_hi(weights, word, sum) : __dp2a_lo(weights, word, sum);
    }

    __device__ u32 add_pixel(u32 sum, int col) const {
        return col < 3 ? add_pair(sum, col, 1, 0) : add_pair(sum, col - 1, 0, 1);
    }
};

// The code at the centre of the seven rows around `middle`.
// Once unrolled, everything but the dot products and a shift for each point is constant.
template <int N>
__device__ __forceinline__ int window_code(const int (&ring)[N], const Neighbours* middle) {
    const u32 centre = middle->words[0] >> 24;
    u32 darker = 0;
#pragma unroll
    for (int at = 0; at < N; at += POINT_COLUMNS) {
        const int left = ring[at + LEFT], *weights = ring + at + WEIGHTS;
        const Neighbours* upper = middle + ring[at + TOP];
        u32 difference;
        if (weights[0] == WEIGHT_ONE) {
            difference = upper->add_pixel(-centre, left);
        } else {
            difference = upper->add_pair(-centre * WEIGHT_ONE, left, weights[0], weights[1]);
            difference = upper[1].add_pair(difference, left, weights[2], weights[3]);
        }
        darker = __funnelshift_l(difference, darker, 1);  // appends the sign bit
    }
    return uniform_code(darker, N / POINT_COLUMNS);
}

// Count a tile's codes. There are two histograms: of the pixels that are not counted, then of those
// that are.
__device__ __forceinline__ void count_codes(const TilePixels& pixels, const CountedBits& counted,
                                            const Tile& tile, u32* histogram) {
    // The warps that a narrow tile would leave idle take a share of its rows.
    const int needed = HALO + tile.own_cols();
    const int span = needed <= 32 ? 32 : needed <= 64 ? 64 : THREADS;
    const int col = threadIdx.x & (span - 1), lane = threadIdx.x % 32;
    const int first = (threadIdx.x - col) * TILE_ROWS / THREADS;
    const int end = min(first + span * TILE_ROWS / THREADS, tile.own_rows());
    if (!__any_sync(WHOLE_WARP, counted[lane][col / 32] | counted[lane + 32][col / 32])) return;

    const int inner[] = {RING_1}, between[] = {RING_2}, outer[] = {RING_3};
    Neighbours window[6 + STRIDE];
#pragma unroll
    for (int row = 0; row < 6; ++row) window[row].load(pixels, first + row - 3, col);

    // With no branch among its rows, a turn keeps the weights in registers from one to the next.
#pragma unroll 1
    for (int top = first; top < end; top += STRIDE) {
#pragma unroll
        for (int step = 0; step < STRIDE; ++step) {
            window[step + 6].load(pixels, top + step + 3, col);
            u32* bins = histogram + (counted[top + step][col / 32] >> lane & 1) * LBP_BINS;
            atomicAdd(bins + window_code(inner, window + step + 3), 1u);
            atomicAdd(bins + 10 + window_code(between, window + step + 3), 1u);
            atomicAdd(bins + 28 + window_code(outer, window + step + 3), 1u);
        }
#pragma unroll
        for (int row = 0; row < 6; ++row) window[row] = window[row + STRIDE];
    }
}
