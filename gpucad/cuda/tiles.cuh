// One block works on one tile of one plane, copied with its halo into shared memory.
#pragma once

typedef unsigned char u8;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

constexpr int HALO = 4;
constexpr int THREADS = 128;  // one for each column of a tile and its halo
constexpr int TILE_ROWS = 64;
constexpr int TILE_COLS = THREADS - 2 * HALO;
constexpr int ROW_WORDS = THREADS / 4;
constexpr u32 WHOLE_WARP = 0xffffffffu;

// The columns of the table of planes.
enum { START, ROWS, COLS, FIRST_TILE, FIRST_LINE, PLANE_COLUMNS };

// The plane that holds a tile or a line, by bisection of the column that counts them.
__device__ inline int find_plane(const i64* planes, int count, int column, int index) {
    int low = 0;
    while (count > 1) {
        int half = count / 2;
        if (planes[(low + half) * PLANE_COLUMNS + column] <= index) low += half;
        count -= half;
    }
    return low;
}

struct Tile {
    int plane, rows, cols;
    i64 start;
    int top, left;  // where the tile lies in the plane
    int col;        // the plane's column at this thread, which may lie outside the plane

    __device__ Tile(const i64* planes, int count) {
        plane = find_plane(planes, count, FIRST_TILE, blockIdx.x);
        const i64* row = planes + plane * PLANE_COLUMNS;
        start = row[START], rows = row[ROWS], cols = row[COLS];
        int index = blockIdx.x - row[FIRST_TILE];
        int across = (cols + TILE_COLS - 1) / TILE_COLS;
        top = index / across * TILE_ROWS;
        left = index % across * TILE_COLS;
        col = left + threadIdx.x - HALO;
    }

    __device__ int own_rows() const { return min(rows - top, TILE_ROWS); }
    __device__ int own_cols() const { return min(cols - left, TILE_COLS); }

    // Whether this thread's column belongs to the tile itself, and not to its halo.
    __device__ bool owns_column() const { return threadIdx.x - HALO < u32(own_cols()); }
};

// Reads a thread's column of a tile from top to bottom. It is 0 outside the plane less a margin.
struct ColumnReader {
    const u8* at;
    u32 stride, row, rows;  // the last two from the margin

    __device__ ColumnReader(const Tile& tile, const void* packed, int first_row, int margin = 0,
                            bool wanted = true) {
        at = static_cast<const u8*>(packed) + tile.start +
             ((tile.top + first_row) * tile.cols + tile.col);
        wanted &= tile.col >= margin && tile.col < tile.cols - margin;
        stride = tile.cols, row = tile.top + first_row - margin;
        rows = wanted ? max(tile.rows - 2 * margin, 0) : 0;
    }

    __device__ u32 next() {
        u32 value = row++ < rows ? __ldg(at) : 0;
        at += stride;
        return value;
    }
};

// A bit for each counted pixel of a tile, by row and thread.
typedef u32 CountedBits[TILE_ROWS][THREADS / 32];

// A tile's pixels and their halo, four to a word. A spare word at each end lets the outermost
// threads read their neighbours like the rest.
struct TilePixels {
    u32 words[(TILE_ROWS + 2 * HALO) * ROW_WORDS + 4];

    __device__ void set(int row, u32 value) {
        reinterpret_cast<u8*>(words + 1)[(row + HALO) * THREADS + threadIdx.x] = value;
    }

    __device__ void load(const Tile& tile, const u8* __restrict__ pixels) {
        ColumnReader column(tile, pixels, -HALO);
#pragma unroll 24
        for (int row = -HALO; row < TILE_ROWS + HALO; ++row) set(row, column.next());
    }

    // The word that holds a pixel, and the four pixels from that one on.
    __device__ const u32* word(int row, int col) const {
        return words + (row + HALO) * ROW_WORDS + (u32(col + 4) >> 2);
    }
    __device__ u32 four(int row, int col) const {
        return __funnelshift_r(word(row, col)[0], word(row, col)[1], 8 * col);
    }
};
