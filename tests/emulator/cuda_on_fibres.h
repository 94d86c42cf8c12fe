// CUDA's built-ins on fibres, so that g++ can run a .cu file as it is.
//
// Blocks run one after another. A block's threads run one after another too, each until it meets a
// barrier, in an order that the caller chooses. A warp runs as far as it can before the next starts.
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) alignas(bytes)

// One section holds all shared memory, so that it can be poisoned for each block. The sanitizer
// guards only variables outside named sections.
#ifdef __SANITIZE_ADDRESS__
#define __shared__ static
#else
#define __shared__ static __attribute__((section("shared_memory")))
#endif
extern char __start_shared_memory[] __attribute__((weak, visibility("hidden")));
extern char __stop_shared_memory[] __attribute__((weak, visibility("hidden")));

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;
constexpr int warpSize = 32;

#define VECTORS(name, T)                                                          \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                            \
    struct alignas(4 * sizeof(T)) name##4 { T x, y, z, w; };                      \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                    \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(int, int) VECTORS(uint, unsigned) VECTORS(float, float) VECTORS(short, short)
VECTORS(uchar, unsigned char)

namespace emulator {
enum State { READY, AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE };
constexpr size_t STACK_BYTES = 1 << 17;
constexpr int POISON = 0xa5;

struct Copy { void* to; const void* from; int group; };

struct Fibre {
    State state;
    uint64_t offered, published;  // what it brings to a barrier, and what others read after it
    std::vector<Copy> copies;     // asynchronous ones that have not landed
    int groups, products;         // how many groups of copies and matrix products it has begun
};

static std::vector<Fibre> fibres;
static std::function<void()> body;
static int current, block_total;

// Where each fibre was left. swapcontext would make a system call at every switch, which takes far
// longer than the kernels do.
typedef void* Place[5];
static Place scheduler, places[1024];
static std::vector<std::vector<char>> stacks;  // of the fibres that have started

#define SWITCHES_STACKS __attribute__((noinline, no_sanitize_address)) static
SWITCHES_STACKS void jump(Place to) { __builtin_longjmp(to, 1); }
SWITCHES_STACKS void go(Place from, Place to, const ucontext_t* start = nullptr) {
    if (__builtin_setjmp(from)) return;
    if (start) setcontext(start);
    jump(to);
}

inline void wait(State barrier, uint64_t value) {
    fibres[current].state = barrier, fibres[current].offered = value;
    go(places[current], scheduler);
}

// A fibre lasts, and is the same thread of every block.
inline void start_fibres() {
    while (stacks.size() < fibres.size()) {
        current = stacks.size();
        ucontext_t context;
        getcontext(&context);
        context.uc_stack = {stacks.emplace_back(STACK_BYTES).data(), 0, STACK_BYTES};
        makecontext(&context, [] { for (;;) wait(DONE, 0), body(); }, 0);
        go(scheduler, places[current], &context);
    }
}

// Release the threads of a range that wait at a barrier, if no other thread of it is still to come.
inline bool release(int first, int end, State barrier) {
    int waiting = 0, total = 0;
    for (int i = first; i < end; ++i) {
        if (fibres[i].state != barrier && fibres[i].state != DONE) return false;
        waiting += fibres[i].state == barrier;
    }
    for (int i = first; i < end; ++i) {
        fibres[i].published = fibres[i].state == barrier ? fibres[i].offered : 0;
        total += fibres[i].published != 0;
        if (fibres[i].state == barrier) fibres[i].state = READY;
    }
    if (barrier == AT_BLOCK_BARRIER) block_total = total;
    return waiting;
}

// Run one block. False means that its threads wait at different barriers.
inline bool run_block(bool backwards) {
    int threads = fibres.size(), warps = (threads + 31) / 32;
    if (__start_shared_memory)
        std::memset(__start_shared_memory, POISON, __stop_shared_memory - __start_shared_memory);
    for (int i = 0; i < threads; ++i) {
        fibres[i].state = READY, fibres[i].groups = fibres[i].products = 0;
        fibres[i].copies.clear();
    }
    do {
        for (int w = 0; w < warps; ++w) {
            int first = 32 * (backwards ? warps - 1 - w : w), end = std::min(first + 32, threads);
            do {
                for (int lane = 0; lane < end - first; ++lane) {
                    current = backwards ? end - 1 - lane : first + lane;
                    if (fibres[current].state != READY) continue;
                    threadIdx = {current % blockDim.x, current / blockDim.x % blockDim.y,
                                 current / blockDim.x / blockDim.y};
                    go(scheduler, places[current]);
                }
            } while (release(first, end, AT_WARP_BARRIER));
        }
    } while (release(0, threads, AT_BLOCK_BARRIER));
    for (const Fibre& fibre : fibres)
        if (fibre.state != DONE) return false;
    return true;
}

template <typename... Parameters, size_t... I>
void call(void (*kernel)(Parameters...), void** arguments, std::index_sequence<I...>) {
    kernel(*static_cast<Parameters*>(arguments[I])...);
}

template <typename... Parameters>
bool launch(void (*kernel)(Parameters...), const dim3* sizes, bool backwards, void** arguments) {
    gridDim = sizes[0], blockDim = sizes[1];
    fibres.resize(blockDim.x * blockDim.y * blockDim.z);
    start_fibres();
    body = [=] { call(kernel, arguments, std::index_sequence_for<Parameters...>()); };
    unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    for (unsigned i = 0; i < blocks; ++i) {
        unsigned block = backwards ? blocks - 1 - i : i;
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        if (!run_block(backwards)) return stacks.clear(), false;
    }
    return true;
}

// A type in NumPy's letters, such as "*u1" for a pointer to bytes. "V" stands for any structure.
template <typename T>
std::string type_code() {
    if constexpr (std::is_pointer_v<T>) return "*" + type_code<std::remove_cv_t<std::remove_pointer_t<T>>>();
    else if constexpr (!std::is_arithmetic_v<T>) return "V";
    else {
        char kind = std::is_same_v<T, bool> ? 'b' : std::is_floating_point_v<T> ? 'f' : std::is_signed_v<T> ? 'i' : 'u';
        return kind + std::to_string(sizeof(T));
    }
}

template <typename... Parameters>
std::string signature(void (*)(Parameters...)) { return ((type_code<Parameters>() + " ") + ...); }

template <typename To, typename From>
To bits_of(From value) {
    To bits{};
    std::memcpy(&bits, &value, std::min(sizeof(To), sizeof(From)));
    return bits;
}

inline uint64_t from_lane(int lane) {
    size_t index = (current & ~31) + lane;
    return index < fibres.size() ? fibres[index].published : 0;
}

template <typename T>
T shuffle(T value, int lane) {
    wait(AT_WARP_BARRIER, bits_of<uint64_t>(value));
    return lane < 0 || lane > 31 ? value : bits_of<T>(from_lane(lane));
}
}  // namespace emulator

#define EMULATE(kernel)                                                                       \
    extern "C" bool launch_##kernel(const dim3* sizes, bool backwards, void** a) {            \
        return emulator::launch(kernel, sizes, backwards, a);                                 \
    }                                                                                         \
    extern "C" const char* signature_##kernel() {                                             \
        static std::string text = emulator::signature(kernel);                                \
        return text.c_str();                                                                  \
    }

inline int __syncthreads_count(int vote) {
    emulator::wait(emulator::AT_BLOCK_BARRIER, vote != 0);
    return emulator::block_total;
}
inline void __syncthreads() { __syncthreads_count(0); }
inline int __syncthreads_or(int vote) { return __syncthreads_count(vote) != 0; }

// Warp operations take every thread of the warp that has not returned, whatever the mask.
inline unsigned __ballot_sync(unsigned, int vote) {
    emulator::wait(emulator::AT_WARP_BARRIER, vote != 0);
    unsigned votes = 0;
    for (int lane = 0; lane < 32; ++lane) votes |= unsigned(emulator::from_lane(lane)) << lane;
    return votes;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
template <typename T> T __shfl_sync(unsigned, T v, int lane) { return emulator::shuffle(v, lane % 32); }
template <typename T> T __shfl_xor_sync(unsigned, T v, int by) { return emulator::shuffle(v, emulator::current % 32 ^ by); }

template <typename A, typename B> auto min(A a, B b) { return a < b ? a : b; }
template <typename A, typename B> auto max(A a, B b) { return a < b ? b : a; }
using std::abs;

// There are no float atomics here, because their result depends on the order of threads.
template <typename T> using Integer = std::enable_if_t<std::is_integral_v<T>, T>;
template <typename T> T atomicAdd(T* at, Integer<T> v) { return std::exchange(*at, *at + v); }
template <typename T> T atomicMax(T* at, Integer<T> v) { return std::exchange(*at, max(*at, v)); }

template <typename T> T __ldg(const T* at) { return *at; }
inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline float __fdividef(float x, float y) { return x / y; }
inline float __fmaf_rn(float a, float b, float c) { return std::fma(a, b, c); }
inline int __float2int_rn(float x) { return int(std::nearbyint(x)); }
inline unsigned __float2uint_rn(float x) { return unsigned(std::nearbyint(x)); }

inline unsigned __funnelshift_rc(unsigned low, unsigned high, unsigned by) { return (uint64_t(high) << 32 | low) >> min(by, 32u); }
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, by % 32); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned by) { return __funnelshift_rc(low, high, 32 - by % 32); }

inline unsigned __vmaxu4(unsigned a, unsigned b) {
    unsigned most = 0;
    for (unsigned byte = 0xff; byte; byte <<= 8) most |= max(a & byte, b & byte);
    return most;
}

inline unsigned __dp2a_lo(unsigned halves, unsigned bytes, unsigned sum) {
    return sum + (halves & 0xffff) * (bytes & 0xff) + (halves >> 16) * (bytes >> 8 & 0xff);
}
inline unsigned __dp2a_hi(unsigned halves, unsigned bytes, unsigned sum) { return __dp2a_lo(halves, bytes >> 16, sum); }
template <typename T>
T __dp4a(T a, T b, T sum) {
    using Byte = std::conditional_t<std::is_signed_v<T>, int8_t, uint8_t>;
    for (int by = 0; by < 32; by += 8) sum += Byte(a >> by) * Byte(b >> by);
    return sum;
}
