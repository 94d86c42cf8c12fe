// LBP histograms and Laws sums, in one pass over each plane.
#include "laws.cuh"
#include "lbp.cuh"

struct SquareSums {
    const CountedBits& bits;
    u64 counted = 0;
    u64 squares = 0;  // of one run: 60 × (49 × 2^23)^2 < 2^64
    u64 high = 0, low = 0;

    __device__ bool begin(int row) {
        // The two runs are the top 60 bits of the row's first half, and the low 60 of its second.
        int half = Run().first / RUN;
        counted = (u64(bits[row][2 * half + 1]) << 32 | bits[row][2 * half]) >> (half ? 0 : HALO);
        squares = 0;
        return counted;
    }
    __device__ void take(int col, u32 energy) {
        if (counted >> col & 1) squares += u64(energy) * energy;
    }
    __device__ void end() { high += squares >> 32, low += u32(squares); }
};

// Add the totals of each mask's sixteen threads to that mask's two columns.
__device__ inline void add_squares(const SquareSums& squares, u64* sums) {
    u64 high = squares.high, low = squares.low;
    for (int distance = BAND; distance; distance /= 2) {
        high += __shfl_xor_sync(WHOLE_WARP, high, distance);
        low += __shfl_xor_sync(WHOLE_WARP, low, distance);
    }
    if (threadIdx.x % (2 * BAND) == 0) {
        atomicAdd(sums + 2 * Run().mask, high);
        atomicAdd(sums + 2 * Run().mask + 1, low);
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 4)
    texture_sums(const u8* __restrict__ packed, const bool* __restrict__ region,
                 const i64* __restrict__ planes, int plane_count, u64* sums) {
    __shared__ TilePixels pixels;
    __shared__ ColumnSums column_sums;
    __shared__ CountedBits bits;
    __shared__ u32 histogram[2 * LBP_BINS];
    const Tile tile(planes, plane_count);

    ColumnReader counted(tile, region, 0, HALO, tile.owns_column());
    u32 any_counted = 0;
#pragma unroll 32
    for (int row = 0; row < TILE_ROWS; ++row)
        any_counted |= bits[row][threadIdx.x / 32] = __ballot_sync(WHOLE_WARP, counted.next());
    if (!__syncthreads_or(any_counted)) return;

    pixels.load(tile, packed);
    if (threadIdx.x < 2 * LBP_BINS) histogram[threadIdx.x] = 0;
    __syncthreads();

    count_codes(pixels, bits, tile, histogram);
    SquareSums squares{bits};
    laws_energies(pixels, column_sums, tile.own_rows(), tile.own_cols(), squares);

    sums += i64(tile.plane) * (LBP_BINS + 2 * MASKS);
    if (threadIdx.x < LBP_BINS)
        atomicAdd(sums + threadIdx.x, u64(histogram[LBP_BINS + threadIdx.x]));
    add_squares(squares, sums + LBP_BINS);
}
