// Sums of grey levels and edges over the zones of a lesion's patch: the twin of
// cpu_fallback/zones.py. Cells are computed in parallel, and each sum has one thread, which takes
// them row after row.
#include "slices.cuh"

constexpr int SIDE = 10, DIAGONAL = 14, FARTHEST = 480;
constexpr int WIDEST_GAP = FARTHEST / SIDE;
constexpr int MOST_ZONES = 16, FEWEST_CELLS = 20;
constexpr double UNDER_WIDTH = 0.6, FLANK_CELLS = 40;
constexpr int POOL_REACH = 4, POOL = 2 * POOL_REACH + 1;

enum { ANYWHERE, ABOVE, UNDER, BESIDE };
enum { CONTEXT, BODY, OUTLINE };
// The planes of edges. Those before LEVEL are added up.
enum { STRENGTH, COARSE_STRENGTH, ALONG, BODY_IN_LINE, OUTLINE_IN_LINE, LEVEL, SLANT };

// planes.PATCH, and where the patch's rows begin in the scratch buffer.
struct Patch {
    i64 start, rows, cols;
    double y, x, yy, xx, xy;
    i64 first_row;
};

struct Zone {
    i64 low, high, place, wider;
};

// The rows from each cell to the nearest in its column that touches the outline.
extern "C" __global__ void column_gaps(
    const Patch* __restrict__ patches, const bool* __restrict__ inside, u8* __restrict__ gaps
) {
    const Patch& patch = patches[blockIdx.x];
    const int rows = patch.rows, cols = patch.cols;
    for (int x = first_item(); x < cols; x += item_stride()) {
        const bool* column = inside + patch.start + x;
        u8* out = gaps + patch.start + x;
        const int left = x ? -1 : 0, right = x + 1 < cols;
        int gap = out[0] = out[(rows - 1) * cols] = WIDEST_GAP;
#pragma unroll 8
        for (int y = 1; y < rows - 1; ++y) {
            const bool* cell = column + y * cols;
            const bool touches = (*cell != cell[left]) | (*cell != cell[right]) |
                                 (*cell != cell[-cols]) | (*cell != cell[cols]);
            out[y * cols] = gap = touches ? 0 : min(gap + 1, WIDEST_GAP);
        }
        for (int y = rows - 2; y > 0; --y) out[y * cols] = gap = min(gap + 1, int(out[y * cols]));
    }
}

// The chamfer distance from the outline. Columns further off than the best so far cannot beat it.
__device__ inline int distance_at(const u8* gaps, int x, int cols) {
    int best = FARTHEST;
    for (int off = 0; SIDE / 2 + SIDE * off < best; ++off) {
        const int gap = min(int(gaps[max(x - off, 0)]), int(gaps[min(x + off, cols - 1)]));
        best = min(best, SIDE / 2 + SIDE * max(off, gap) + (DIAGONAL - SIDE) * min(off, gap));
    }
    return best;
}

// Sets a bit for each zone that a cell belongs to, and notes the rows of a zone that is UNDER.
extern "C" __global__ void mark_zones(
    const Patch* __restrict__ patches, const Zone* __restrict__ zones, int zone_count,
    const u8* __restrict__ gaps, const bool* __restrict__ inside, const bool* __restrict__ seen,
    u16* __restrict__ members, int* under
) {
    const Patch patch = patches[blockIdx.x];
    const int cols = patch.cols, cells = patch.rows * cols;
    const double half_width = 2 * sqrt(patch.xx);
    for (int at = first_item(); at < cells; at += item_stride()) {
        const i64 cell = patch.start + at;
        u32 bits = 0;
        if (seen[cell]) {
            const int y = at / cols, x = at % cols;
            const int distance = distance_at(gaps + cell - x, x, cols) * (inside[cell] ? -1 : 1);
            const double off_centre = fabs(x - patch.x);
            const u32 places =
                1 << ANYWHERE | (y < patch.y && off_centre < half_width) << ABOVE |
                (y > patch.y && off_centre < UNDER_WIDTH * half_width) << UNDER |
                (half_width < off_centre && off_centre < half_width + FLANK_CELLS) << BESIDE;
            for (int i = 0; i < zone_count; ++i) {
                const Zone zone = zones[i];
                if (distance < zone.low || distance >= zone.high) continue;
                if (!(places >> zone.place & 1)) continue;
                bits |= 1 << i;
                if (zone.place == UNDER) atomicMax(under + patch.first_row + y, 1);
            }
        }
        members[cell] = bits;
    }
}

// Keeps a zone that is BESIDE to the rows that were noted, and counts each zone's cells.
extern "C" __global__ void count_zones(
    const Patch* __restrict__ patches, const Zone* __restrict__ zones, int zone_count,
    u16* __restrict__ members, int* counts, const int* __restrict__ under
) {
    __shared__ int found[MOST_ZONES];
    if (threadIdx.x < MOST_ZONES) found[threadIdx.x] = 0;
    __syncthreads();
    const Patch& patch = patches[blockIdx.x];
    const int cols = patch.cols, cells = patch.rows * cols;
    u32 beside = 0;
    for (int i = 0; i < zone_count; ++i) beside |= (zones[i].place == BESIDE) << i;
    for (int at = first_item(); at < cells; at += item_stride()) {
        u32 bits = members[patch.start + at];
        if (!under[patch.first_row + at / cols]) members[patch.start + at] = bits &= ~beside;
        for (int i = 0; bits >> i; ++i)
            if (bits >> i & 1) atomicAdd(found + i, 1);
    }
    __syncthreads();
    if (threadIdx.x < zone_count)
        atomicAdd(counts + i64(blockIdx.x) * MOST_ZONES + threadIdx.x, found[threadIdx.x]);
}

// The zone itself if it has enough cells in this block's patch, else the one that stands in.
__device__ inline int chosen(const Zone* zones, const int* counts, int zone) {
    counts += i64(blockIdx.x) * MOST_ZONES;
    while (counts[zone] < FEWEST_CELLS && zones[zone].wider != zone) zone = zones[zone].wider;
    return zone;
}

struct Vector {
    double down, across;

    __device__ double squared() const { return down * down + across * across; }
    // The vector at twice the angle and the square of the length.
    __device__ double level() const { return down * down - across * across; }
    __device__ double slant() const { return 2 * down * across; }
};

__device__ inline Vector sobel(const double* cell, int cols) {
    const double *above = cell - cols, *below = cell + cols;
    const double falling = below[1] - above[-1], rising = above[1] - below[-1];
    return {(falling - rising + 2 * (*below - *above)) * 0.125,
            (falling + rising + 2 * (cell[1] - cell[-1])) * 0.125};
}

extern "C" __global__ void find_edges(
    const Patch* __restrict__ patches, const double* __restrict__ fine,
    const double* __restrict__ coarse, const bool* __restrict__ seen, double* __restrict__ edges,
    i64 plane
) {
    const Patch patch = patches[blockIdx.x];
    const int cols = patch.cols, cells = patch.rows * cols;
    for (int at = first_item(); at < cells; at += item_stride()) {
        const i64 cell = patch.start + at;
        double level = 0, slant = 0;
        if (seen[cell]) {
            const Vector gradient = sobel(fine + cell, cols);
            const double strength = sqrt(gradient.squared()), shrink = 1 / fmax(strength, 1e-12);
            level = gradient.level() * shrink, slant = gradient.slant() * shrink;
            const double dy = at / cols - patch.y, dx = at % cols - patch.x;
            const Vector outward = {patch.xx * dy - patch.xy * dx, patch.yy * dx - patch.xy * dy};
            const double turned = level * outward.level() + slant * outward.slant();
            edges[STRENGTH * plane + cell] = strength;
            edges[COARSE_STRENGTH * plane + cell] = sqrt(sobel(coarse + cell, cols).squared());
            edges[ALONG * plane + cell] = turned / fmax(outward.squared(), 1e-12);
        }
        edges[LEVEL * plane + cell] = level, edges[SLANT * plane + cell] = slant;
    }
}

// Pools edges about each cell of a run. The arrays begin at the first cell's square.
__device__ inline void pool_run(
    const double* __restrict__ level, const double* __restrict__ slant, int cols, int length,
    double* __restrict__ in_line
) {
    double levels = 0, slants = 0;
    for (int row = 0; row < POOL * cols; row += cols)
#pragma unroll
        for (int col = 0; col < POOL; ++col) levels += level[row + col], slants += slant[row + col];
    for (int i = 0; i < length; ++i) {
        if (i) {
            double more_level = 0, more_slant = 0;
#pragma unroll
            for (int row = 0; row < POOL; ++row) {
                const int lost = row * cols + i - 1;
                more_level += level[lost + POOL] - level[lost];
                more_slant += slant[lost + POOL] - slant[lost];
            }
            levels += more_level, slants += more_slant;
        }
        in_line[i] = sqrt(Vector{levels / (POOL * POOL), slants / (POOL * POOL)}.squared());
    }
}

// The thread that meets the first cell of a run of the body, or of the outline, takes the run.
extern "C" __global__ void __launch_bounds__(128) align_edges(
    const Patch* __restrict__ patches, const Zone* __restrict__ zones, int zone_count,
    const u16* __restrict__ members, const int* __restrict__ counts, double* edges, i64 plane
) {
    const Patch& patch = patches[blockIdx.x];
    const int cols = patch.cols, cells = patch.rows * cols;
    members += patch.start, edges += patch.start;
    for (int zone = BODY; zone <= OUTLINE; ++zone) {
        const u32 bit = 1 << chosen(zones, counts, zone);
        double* in_line = edges + (BODY_IN_LINE + zone - BODY) * plane;
        for (int at = first_item(); at < cells; at += item_stride()) {
            if (!(members[at] & bit) || members[at - 1] & bit) continue;
            int length = 1;
            while (members[at + length] & bit) ++length;
            const double* square = edges + at - POOL_REACH * (cols + 1);
            pool_run(square + LEVEL * plane, square + SLANT * plane, cols, length, in_line + at);
        }
    }
}

constexpr int TILE = 768, TERMS = 1 + LEVEL;

// The odd length puts each term's row in its own bank.
struct Tile {
    double terms[TERMS][TILE + 1];
    u16 members[TILE];
};

// The block stages the terms of the cells that have a wanted bit, by stage(cell, place), a tile at
// a time. A thread with a bit returns the sum of its term over the cells that have that bit.
template <typename Stage>
__device__ inline double ordered_sum(
    Tile& tile, const u16* members, int cells, u32 wanted, u32 bit, int term, Stage stage
) {
    double total = 0;
    for (int first = 0; first < cells; first += TILE) {
        bool has_any = false;
        for (int place = threadIdx.x; place < TILE; place += blockDim.x) {
            const u32 bits = first + place < cells ? members[first + place] & wanted : 0;
            tile.members[place] = bits;
            if (bits) stage(first + place, place), has_any = true;
        }
        if (!__syncthreads_or(has_any)) continue;
        if (bit) {
            // Adding 0 changes no bit, and keeps the choice out of the chain of additions.
#pragma unroll 16
            for (int place = 0; place < TILE; ++place) {
                const double value = tile.terms[term][place];
                total += tile.members[place] & bit ? value : 0.0;
            }
        }
        __syncthreads();
    }
    return total;
}

// One block a patch, in three passes: the zones' sums, then the spread, and then the spots.
extern "C" __global__ void __launch_bounds__(128) add_up(
    const Patch* __restrict__ patches, const Zone* __restrict__ zones, int zone_count,
    const u16* __restrict__ members, const int* __restrict__ counts,
    const double* __restrict__ fine, const double* __restrict__ coarse,
    const double* __restrict__ edges, i64 plane, double* __restrict__ sums
) {
    __shared__ Tile tile;
    __shared__ double context_mean, context_spread;
    const Patch& patch = patches[blockIdx.x];
    const int cells = patch.rows * patch.cols, thread = threadIdx.x;
    members += patch.start, fine += patch.start, coarse += patch.start, edges += patch.start;
    sums += i64(blockIdx.x) * (zone_count + 1) * 5;
    double* further = sums + zone_count * 5;
    const auto bit_of = [&](int zone) { return 1u << chosen(zones, counts, zone); };
    const auto size_of = [&](int zone) {
        return counts[i64(blockIdx.x) * MOST_ZONES + chosen(zones, counts, zone)];
    };

    // Four threads a zone, and then one each for the alignment of the body and of the outline.
    const int spare = thread - 4 * zone_count;
    const int zone = spare < 0 ? thread / 4 : BODY + spare;
    const int term = spare < 0 ? thread % 4 : 1 + BODY_IN_LINE + spare;
    const u32 bit = spare < 2 ? bit_of(zone) : 0;
    const double total = ordered_sum(tile, members, cells, ~0u, bit, term, [&](int at, int place) {
        tile.terms[0][place] = fine[at];
#pragma unroll
        for (int i = 0; i < LEVEL; ++i) tile.terms[1 + i][place] = edges[i * plane + at];
    });
    if (bit) (spare < 0 ? sums[5 * zone + 1 + term] : further[3 + spare]) = total;
    if (thread < zone_count) sums[5 * thread] = size_of(thread);
    const int count = max(size_of(CONTEXT), 1);
    if (thread == 0) context_mean = total / count;
    __syncthreads();

    const u32 context = bit_of(CONTEXT);
    const double mean = context_mean;
    const auto deviation = [&](int at, int place) {
        tile.terms[0][place] = (fine[at] - mean) * (fine[at] - mean);
    };
    const double variance =
        ordered_sum(tile, members, cells, context, thread == 0 ? context : 0, 0, deviation);
    if (thread == 0) further[0] = context_spread = fmax(sqrt(variance / count), 1.0);
    __syncthreads();

    const u32 body = bit_of(BODY);
    const double spread = context_spread;
    const auto powers = [&](int at, int place) {
        const double spot = (fine[at] - coarse[at]) / spread;
        tile.terms[0][place] = spot * spot, tile.terms[1][place] = spot * spot * spot;
    };
    const double power =
        ordered_sum(tile, members, cells, body, thread < 2 ? body : 0, thread, powers);
    if (thread < 2) further[1 + thread] = power;
}
