// The integer sums behind autocovariance, four pairs an instruction.
#include "tiles.cuh"

constexpr int LAGS = 5;

// Each lane takes four columns of the tile, and each warp every fourth row.
extern "C" __global__ void __launch_bounds__(THREADS)
    autocovariance_sums(const u8* __restrict__ packed, const bool* __restrict__ region,
                        const i64* __restrict__ planes, int plane_count, u64* sums) {
    __shared__ TilePixels grey, inside;
    const Tile tile(planes, plane_count);

    ColumnReader weights(tile, region, 0), greys(tile, packed, 0);
    bool any_inside = false;
#pragma unroll 17
    for (int row = 0; row < TILE_ROWS + HALO; ++row) {
        bool weight = weights.next();
        inside.set(row, weight), grey.set(row, weight * greys.next());
        any_inside |= weight;
    }
    if (!__syncthreads_or(any_inside)) return;

    int lane = threadIdx.x % 32, col = HALO + 4 * lane;
    sums += i64(tile.plane) * LAGS * LAGS * 3;
    for (int dy = 0; dy < LAGS; ++dy) {
        u32 totals[LAGS][3] = {};  // a tile's fit: 120 × 64 × 255^2 < 2^32
        for (int row = threadIdx.x / 32; row < TILE_ROWS && 4 * lane < TILE_COLS;
             row += THREADS / 32) {
            u32 a = *grey.word(row, col), a_inside = *inside.word(row, col);
            const u32 *below = grey.word(row + dy, col), *below_inside = inside.word(row + dy, col);
#pragma unroll
            for (int dx = 0; dx < LAGS; ++dx) {
                u32 b = __funnelshift_rc(below[0], below[1], 8 * dx);
                u32 b_inside = __funnelshift_rc(below_inside[0], below_inside[1], 8 * dx);
                totals[dx][0] = __dp4a(a_inside, b_inside, totals[dx][0]);
                totals[dx][1] = __dp4a(a, b_inside, __dp4a(a_inside, b, totals[dx][1]));
                totals[dx][2] = __dp4a(a, b, totals[dx][2]);
            }
        }
#pragma unroll
        for (int at = 0; at < LAGS * 3; ++at) {
            u32 total = totals[at / 3][at % 3];
            for (int distance = 16; distance; distance /= 2)
                total += __shfl_xor_sync(WHOLE_WARP, total, distance);
            if (lane == 0) atomicAdd(sums + (at / 3 * LAGS + dy) * 3 + at % 3, u64(total));
        }
    }
}
