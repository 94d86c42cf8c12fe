// Laying crops of arrays that are on the device end to end.
#include "slices.cuh"

// A stack of bytes: its address, where it goes, its shape and its strides.
struct Stack {
    i64 address, start, slices, rows, cols, slice_step, row_step, col_step;
};

// Blocks are (stack, part), and each warp copies a row at a time.
extern "C" __global__ void gather(const Stack* __restrict__ stacks, u8* __restrict__ packed) {
    const Stack stack = stacks[blockIdx.x];
    const i64 lines = stack.slices * stack.rows;
    for (i64 line = first_item() / warpSize; line < lines; line += item_stride() / warpSize) {
        const i64 offset = line / stack.rows * stack.slice_step + line % stack.rows * stack.row_step;
        const u8* source = reinterpret_cast<const u8*>(stack.address + offset);
        u8* target = packed + stack.start + line * stack.cols;
        for (i64 x = threadIdx.x % warpSize; x < stack.cols; x += warpSize)
            target[x] = source[x * stack.col_step];
    }
}
