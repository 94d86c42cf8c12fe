// Work on many slices of any sizes. Blocks are (slice, part), and a slice's parts stride over its
// rows, columns or cells together.
#pragma once

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

__device__ inline int first_item() { return blockIdx.y * blockDim.x + threadIdx.x; }
__device__ inline int item_stride() { return gridDim.y * blockDim.x; }
