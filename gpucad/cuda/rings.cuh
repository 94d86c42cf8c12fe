// The circles that LBP samples, and their codes.
#pragma once
#include "tiles.cuh"

// The columns of a ring's table, which holds its first quarter.
enum { UP, RIGHT, NEAR, BESIDE, ABOVE, FAR, POINT_COLUMNS };

constexpr int WEIGHT_ONE = 1 << 15;

// Turn an offset anticlockwise.
__device__ inline void turn(int& down, int& right, int quarters) {
    for (int i = 0; i < quarters; ++i) {
        int was_down = down;
        down = -right, right = was_down;
    }
}

// The code of a circle, from a bit for each point that is darker than the centre.
__device__ inline int uniform_code(u32 darker, int points) {
    u32 rises = darker & ~(darker << 1 | darker >> (points - 1));
    return rises & (rises - 1) ? points + 1 : points - __popc(darker);
}
