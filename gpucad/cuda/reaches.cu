// How far masks reach in given directions: the twin of cpu_fallback/reaches.py.
#include "slices.cuh"

// A block a plane. Each thread keeps the reaches of its own rows, which begin as minus infinity.
extern "C" __global__ void mask_reaches(
    const u8* __restrict__ masks, const i64* __restrict__ planes,
    const double* __restrict__ directions, int count, double* __restrict__ reaches
) {
    const i64* plane = planes + 3 * i64(blockIdx.x);
    const int rows = plane[1], cols = plane[2];
    directions += 2 * count * i64(blockIdx.x);
    reaches += count * (i64(blockIdx.x) * blockDim.x + threadIdx.x);
    for (int y = threadIdx.x; y < rows; y += blockDim.x) {
        const u8* row = masks + plane[0] + i64(y) * cols;
        int first = 0, last = cols - 1;
        while (first < cols && !row[first]) ++first;
        if (first == cols) continue;
        while (!row[last]) --last;
        for (int k = 0; k < count; ++k) {
            const double down = directions[2 * k], across = directions[2 * k + 1];
            const double reach = y * down + (across > 0 ? last : first) * across;
            if (reach > reaches[k]) reaches[k] = reach;
        }
    }
}
