// The circles that LBP samples, and their codes.
#pragma once
#include "tiles.cuh"

// The columns of a ring's table: where a point's 2×2 pixels begin, then their four weights.
enum { TOP, LEFT, WEIGHTS, POINT_COLUMNS = WEIGHTS + 4 };

constexpr int WEIGHT_ONE = 1 << 15;

// The code of a circle, from a bit for each point that is darker than the centre.
__device__ inline int uniform_code(u32 darker, int points) {
    u32 rises = darker & ~(darker << 1 | darker >> (points - 1));
    return rises & (rises - 1) ? points + 1 : points - __popc(darker);
}
