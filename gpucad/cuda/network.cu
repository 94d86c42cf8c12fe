// The layers of an 8-bit network. Tensors are (images, rows, cols, channels), in pieces of 16 channels.
//
// A convolution is a matrix product of filters by pixels, over the pieces of each pixel's window.
// A sum may take its terms in any order, and a warp its filters, so network.py lays the weights out
// to suit the tensor cores' registers. Every load is then a plain 16 bytes with no bank conflict,
// and each thread ends with neighbouring channels of a pixel, which it stores directly.
#include "ptx.cuh"

#ifndef ARCHITECTURE
#define ARCHITECTURE __CUDA_ARCH__
#endif

constexpr int THREADS = 128;
constexpr int TILE_PIXELS = 128;
constexpr int STEP_PIECES = 4;  // of each pixel's window, at a time
constexpr int STAGES = 3;       // steps in shared memory: one is multiplied while two arrive

#if ARCHITECTURE < 800
__device__ __forceinline__ void start_copy(uint4* to, const void* from) { *to = *(const uint4*)from; }
__device__ __forceinline__ void end_stage() {}
__device__ __forceinline__ void await_stage() {}

__device__ __forceinline__ void multiply_quarter(int& c0, int& c1, unsigned a, unsigned b) {
#if ARCHITECTURE >= 750
    mma_m8n8k16(c0, c1, a, b);
#else
    const int lane = threadIdx.x % 32;
#pragma unroll 1
    for (int k = 0; k < 4; ++k) {
        const unsigned row = __shfl_sync(~0u, a, lane / 4 * 4 + k);
        dp4a(c0, row, __shfl_sync(~0u, b, lane % 4 * 8 + k));
        dp4a(c1, row, __shfl_sync(~0u, b, lane % 4 * 8 + 4 + k));
    }
#endif
}

__device__ __forceinline__ void multiply(int (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    multiply_quarter(c[0], c[1], a.x, b0);
    multiply_quarter(c[2], c[3], a.y, b0);
    multiply_quarter(c[0], c[1], a.z, b1);
    multiply_quarter(c[2], c[3], a.w, b1);
}
#else
__device__ __forceinline__ void start_copy(uint4* to, const void* from) { cp_async(to, from); }
__device__ __forceinline__ void end_stage() { cp_async_commit(); }
__device__ __forceinline__ void await_stage() { cp_async_wait<STAGES - 2>(); }

__device__ __forceinline__ void multiply(int (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    mma_m16n8k32(c, a, b0, b1);
}
#endif

__device__ __forceinline__ int saturated(int value) { return min(max(value, 0), 255); }

template <int COUNT>
struct __align__(COUNT) Bytes {
    unsigned char at[COUNT];
};

// What every size of convolution takes.
//   pieces: for each piece of a window, its row, its offset in that row, and its two bits of `inside`.
//   padding: 16 bytes of the input's zero point.
//   other: unless other_scale is 0, the result is own × own_scale + other × other_scale + offset.
#define CONVOLUTION_PARAMETERS                                                                     \
    const unsigned char* __restrict__ in, int rows, int cols, int channels,                        \
    const int4* __restrict__ pieces, int steps, int kernel, int stride,                            \
    const unsigned char* __restrict__ padding, const uint4* __restrict__ weights,                  \
    const int* __restrict__ bias, const float* __restrict__ scales, int zero,                      \
    const unsigned char* __restrict__ other, int own_scale, int other_scale, int offset,           \
    int pixels, int out_rows, int out_cols, int filters, unsigned char* __restrict__ out
#define CONVOLUTION_ARGUMENTS                                                                      \
    in, rows, cols, channels, pieces, steps, kernel, stride, padding, weights, bias, scales, zero, \
    other, own_scale, other_scale, offset, pixels, out_rows, out_cols, filters, out

// A block makes TILE_FILTERS channels of TILE_PIXELS pixels. A warp takes up to 64 of those filters.
template <int TILE_FILTERS>
__device__ __forceinline__ void convolve_tile(CONVOLUTION_PARAMETERS) {
    constexpr int WARP_FILTERS = TILE_FILTERS < 64 ? TILE_FILTERS : 64;
    constexpr int FILTER_WARPS = TILE_FILTERS / WARP_FILTERS;
    constexpr int WARP_PIXELS = TILE_PIXELS * FILTER_WARPS / (THREADS / 32);
    constexpr int M = WARP_FILTERS / 16, N = WARP_PIXELS / 8;  // a warp's matrices, down and across
    constexpr int STEP_WEIGHTS = TILE_FILTERS * STEP_PIECES;
    constexpr int COPIES = TILE_PIXELS * STEP_PIECES / THREADS;
    __shared__ uint4 staged_pixels[STAGES][TILE_PIXELS * STEP_PIECES];
    __shared__ uint4 staged_weights[STAGES][STEP_WEIGHTS];

    const int thread = threadIdx.x, lane = thread % 32, warp = thread / 32;
    const int filter_tiles = filters / TILE_FILTERS, filter_tile = blockIdx.x % filter_tiles;
    const int first_pixel = blockIdx.x / filter_tiles * TILE_PIXELS;

    // Each thread copies the same piece of COPIES windows. Bits 0-7 of `inside` are a window's rows
    // that lie in the image, and bits 8-15 its columns.
    const unsigned char* corners[COPIES];
    int inside[COPIES];
#pragma unroll
    for (int i = 0; i < COPIES; ++i) {
        const unsigned pixel = min(first_pixel + (i * THREADS + thread) / STEP_PIECES, pixels - 1);
        const unsigned line = pixel / out_cols, image = line / out_rows;
        const int y = (line - image * out_rows) * stride - kernel / 2;
        const int x = (pixel - line * out_cols) * stride - kernel / 2;
        corners[i] = in + (((long long)image * rows + y) * cols + x) * channels;
        const int down = (1 << min(rows - y, 8)) - (1 << max(-y, 0));
        const int across = (1 << min(cols - x, 8)) - (1 << max(-x, 0));
        inside[i] = down | across << 8;
    }

    weights += filter_tile * steps * STEP_WEIGHTS;
    int4 piece = pieces[thread % STEP_PIECES];
    const auto fetch = [&](int step, int stage) {
        if (step < steps) {
            const int within = piece.x * cols * channels + piece.y;
#pragma unroll
            for (int i = 0; i < COPIES; ++i) {
                const bool present = (inside[i] & piece.z) == piece.z;
                start_copy(&staged_pixels[stage][i * THREADS + thread],
                           present ? corners[i] + within : padding);
            }
#pragma unroll
            for (int first = 0; first < STEP_WEIGHTS; first += THREADS) {
                if (STEP_WEIGHTS < THREADS && thread >= STEP_WEIGHTS) break;
                start_copy(&staged_weights[stage][first + thread],
                           weights + step * STEP_WEIGHTS + first + thread);
            }
            piece = pieces[min(step + 1, steps - 1) * STEP_PIECES + thread % STEP_PIECES];
        }
        end_stage();
    };

    const int filter_warp = warp % FILTER_WARPS, warp_pixel = warp / FILTER_WARPS * WARP_PIXELS;
    const bool idle = first_pixel + warp_pixel >= pixels;
    int sums[M][N][4] = {};
#pragma unroll
    for (int step = 0; step < STAGES - 1; ++step) fetch(step, step);
    for (int step = 0, stage = 0; step < steps; ++step, stage = stage + 1 < STAGES ? stage + 1 : 0) {
        await_stage();
        __syncthreads();
        fetch(step + STAGES - 1, stage ? stage - 1 : STAGES - 1);
        if (idle) continue;
        uint4 b[N];
#pragma unroll
        for (int n = 0; n < N; ++n) b[n] = staged_pixels[stage][warp_pixel * STEP_PIECES + 32 * n + lane];
#pragma unroll
        for (int m = 0; m < M; ++m) {
            const uint4* own = &staged_weights[stage][64 * (filter_warp * M + m) + lane];
            const uint4 first = own[0], second = own[32];
#pragma unroll
            for (int n = 0; n < N; ++n) multiply(sums[m][n], first, b[n].x, b[n].y);
#pragma unroll
            for (int n = 0; n < N; ++n) multiply(sums[m][n], second, b[n].z, b[n].w);
        }
    }

    constexpr int OWN = 2 * M;
    const int first_filter = filter_tile * TILE_FILTERS + filter_warp * WARP_FILTERS + lane / 4 * OWN;
    int own_bias[OWN];
    float own_scales[OWN];
#pragma unroll
    for (int f = 0; f < OWN; ++f) {
        own_bias[f] = bias[first_filter + f];
        own_scales[f] = scales[first_filter + f];
    }
#pragma unroll
    for (int p = 0; p < 2 * N; ++p) {
        const int pixel = first_pixel + warp_pixel + p / 2 * 8 + lane % 4 * 2 + p % 2;
        if (pixel >= pixels) continue;
        const long long at = (long long)pixel * filters + first_filter;
        Bytes<OWN> result;
#pragma unroll
        for (int f = 0; f < OWN; ++f) {
            const int sum = sums[f / 2][p / 2][f % 2 * 2 + p % 2] + own_bias[f];
            result.at[f] = saturated(__float2int_rn(float(sum) * own_scales[f]) + zero);
        }
        if (other_scale) {
            const Bytes<OWN> added = *(const Bytes<OWN>*)(other + at);
#pragma unroll
            for (int f = 0; f < OWN; ++f)
                result.at[f] = saturated(result.at[f] * own_scale + added.at[f] * other_scale + offset);
        }
        *(Bytes<OWN>*)(out + at) = result;
    }
}

extern "C" __global__ void __launch_bounds__(THREADS, 2) convolve_128(CONVOLUTION_PARAMETERS) {
    convolve_tile<128>(CONVOLUTION_ARGUMENTS);
}
extern "C" __global__ void __launch_bounds__(THREADS, 3) convolve_64(CONVOLUTION_PARAMETERS) {
    convolve_tile<64>(CONVOLUTION_ARGUMENTS);
}
extern "C" __global__ void __launch_bounds__(THREADS, 4) convolve_32(CONVOLUTION_PARAMETERS) {
    convolve_tile<32>(CONVOLUTION_ARGUMENTS);
}
extern "C" __global__ void __launch_bounds__(THREADS, 4) convolve_16(CONVOLUTION_PARAMETERS) {
    convolve_tile<16>(CONVOLUTION_ARGUMENTS);
}

// The other layers have a thread for each piece of their output, which has `depth` pieces a pixel.
struct Piece {
    unsigned index;
    int image, y, x, part;
    bool exists;
};

__device__ __forceinline__ Piece this_piece(int images, int rows, int cols, int depth) {
    const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
    const unsigned pixel = index / depth, line = pixel / cols, image = line / rows;
    return {index, int(image), int(line % rows), int(pixel % cols), int(index % depth),
            int(image) < images};
}

#define PIECE_PARAMETERS int images, int out_rows, int out_cols, int depth, uint4* __restrict__ out

// Makes each window of a grey image a pixel's channels, in rows of 8, for a 1 × 1 convolution.
extern "C" __global__ void gather_windows(
    const unsigned char* __restrict__ in, int rows, int cols, int kernel, int stride, int zero,
    PIECE_PARAMETERS
) {
    const Piece piece = this_piece(images, out_rows, out_cols, depth);
    if (!piece.exists) return;
    in += (long long)piece.image * rows * cols;
    const int top = piece.y * stride - kernel / 2 + 2 * piece.part, left = piece.x * stride - kernel / 2;
    unsigned words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        const int y = top + i / 8, x = left + i % 8;
        const unsigned value = y >= 0 && y < rows && x >= 0 && x < cols ? in[y * cols + x] : zero;
        words[i / 4] |= value << 8 * (i % 4);
    }
    out[piece.index] = make_uint4(words[0], words[1], words[2], words[3]);
}

// The largest of each 3 × 3 window, at every second pixel. Repeating the edge changes no maximum.
extern "C" __global__ void max_pool(const uint4* __restrict__ in, int rows, int cols, PIECE_PARAMETERS) {
    const Piece piece = this_piece(images, out_rows, out_cols, depth);
    if (!piece.exists) return;
    in += (long long)piece.image * rows * cols * depth + piece.part;
    uint4 most = make_uint4(0, 0, 0, 0);
#pragma unroll
    for (int i = 0; i < 9; ++i) {
        const int y = min(max(2 * piece.y + i / 3 - 1, 0), rows - 1);
        const int x = min(max(2 * piece.x + i % 3 - 1, 0), cols - 1);
        const uint4 value = in[(y * cols + x) * depth];
        most = make_uint4(__vmaxu4(most.x, value.x), __vmaxu4(most.y, value.y),
                          __vmaxu4(most.z, value.z), __vmaxu4(most.w, value.w));
    }
    out[piece.index] = most;
}

// Doubles the rows and the columns.
extern "C" __global__ void enlarge(const uint4* __restrict__ in, int rows, int cols, PIECE_PARAMETERS) {
    const Piece piece = this_piece(images, out_rows, out_cols, depth);
    if (!piece.exists) return;
    const long long pixel = ((long long)piece.image * rows + piece.y / 2) * cols + piece.x / 2;
    out[piece.index] = in[pixel * depth + piece.part];
}

// A sum that no convolution could take in.
extern "C" __global__ void add(
    const Bytes<16>* __restrict__ own, const Bytes<16>* __restrict__ other, int own_scale,
    int other_scale, int offset, PIECE_PARAMETERS
) {
    const Piece piece = this_piece(images, out_rows, out_cols, depth);
    if (!piece.exists) return;
    const Bytes<16> a = own[piece.index], b = other[piece.index];
    unsigned words[4] = {};
#pragma unroll
    for (int i = 0; i < 16; ++i) {
        const unsigned sum = saturated(a.at[i] * own_scale + b.at[i] * other_scale + offset);
        words[i / 4] |= sum << 8 * (i % 4);
    }
    out[piece.index] = make_uint4(words[0], words[1], words[2], words[3]);
}
