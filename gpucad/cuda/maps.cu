// Per-pixel maps of LBP codes and Laws energies, for stacks that the caller has padded.
#include "laws.cuh"
#include "rings.cuh"

constexpr float TEM_UNIT = 1.0f / (1 << 23);

struct EnergyMaps {
    const Tile& tile;
    float* map;  // of this thread's mask and plane, which lacks the padding
    int left;    // the run's first column in the map
    float* out = nullptr;

    __device__ bool begin(int row) {
        row += tile.top - HALO;
        out = map + i64(row) * (tile.cols - 2 * HALO) + left;
        return row >= 0 && row < tile.rows - 2 * HALO;
    }
    __device__ void take(int col, u32 energy) {
        if (left + col >= 0 && left + col < tile.cols - 2 * HALO) out[col] = energy * TEM_UNIT;
    }
    __device__ void end() {}
};

extern "C" __global__ void __launch_bounds__(THREADS, 3)
    laws_maps(const u8* __restrict__ padded, const i64* __restrict__ planes, int plane_count,
              float* maps) {
    __shared__ TilePixels pixels;
    __shared__ ColumnSums column_sums;
    const Tile tile(planes, plane_count);
    pixels.load(tile, padded);
    __syncthreads();

    i64 area = i64(tile.rows - 2 * HALO) * (tile.cols - 2 * HALO);
    EnergyMaps sink{tile, maps + (i64(Run().mask) * plane_count + tile.plane) * area,
                    tile.left + Run().first - HALO};
    laws_energies(pixels, column_sums, tile.own_rows(), tile.own_cols(), sink);
}

// One thread a pixel, for a ring of any size.
extern "C" __global__ void lbp_codes(const u8* __restrict__ padded, const i64* __restrict__ ring,
                                     int points, int reach, int rows, int cols, i64 count,
                                     u8* codes) {
    i64 index = i64(blockIdx.x) * blockDim.x + threadIdx.x;
    if (index >= count) return;
    int stride = cols + 2 * reach;
    i64 line = index / cols, slice = line / rows;
    const u8* centre = padded + (line + (2 * slice + 1) * reach) * stride + index % cols + reach;

    u32 darker = 0;
    for (const i64* point = ring; point < ring + points * POINT_COLUMNS; point += POINT_COLUMNS) {
        const u8* corner = centre + point[TOP] * stride + point[LEFT];
        int value = 0;
        for (int k = 0; k < 4; ++k)
            value += int(point[WEIGHTS + k]) * corner[k / 2 * stride + k % 2];
        darker = darker << 1 | (value < *centre * WEIGHT_ONE);
    }
    codes[index] = uniform_code(darker, points);
}
