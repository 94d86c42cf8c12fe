// The scanned field: what lies well inside the non-zero span of both its row and its column.
#include "tiles.cuh"

// One thread a line: a plane's columns, then its rows. It stops at the first pixel from each end,
// and stores where the field begins and ends.
extern "C" __global__ void line_spans(const u8* __restrict__ packed, const i64* __restrict__ planes,
                                      int plane_count, int line_count, int* spans) {
    int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= line_count) return;
    const i64* plane = planes + find_plane(planes, plane_count, FIRST_LINE, index) * PLANE_COLUMNS;
    int line = index - plane[FIRST_LINE], rows = plane[ROWS], cols = plane[COLS];
    bool is_column = line < cols;
    const u8* pixels = packed + plane[START] + (is_column ? line : (line - cols) * cols);
    int step = is_column ? cols : 1;

    int first = 0, last = (is_column ? rows : cols) - 1;
    while (first <= last && !pixels[first * step]) ++first;
    while (last > first && !pixels[last * step]) --last;
    spans[2 * index] = first + HALO;
    spans[2 * index + 1] = last - HALO;
}

extern "C" __global__ void fill_field(const int* __restrict__ spans, const i64* __restrict__ planes,
                                      int plane_count, bool* region) {
    const Tile tile(planes, plane_count);
    if (!tile.owns_column()) return;
    const int2* lines = reinterpret_cast<const int2*>(spans);
    lines += planes[tile.plane * PLANE_COLUMNS + FIRST_LINE];
    int2 down = lines[tile.col];
#pragma unroll 8
    for (int row = tile.top; row < tile.top + tile.own_rows(); ++row) {
        int2 across = lines[tile.cols + row];
        (region + tile.start)[row * tile.cols + tile.col] =
            (down.x <= row) & (row <= down.y) & (across.x <= tile.col) & (tile.col <= across.y);
    }
}
