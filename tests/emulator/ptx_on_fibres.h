// The instructions of gpucad/cuda/ptx.cuh, as NVIDIA's PTX manual defines them.
#define EMULATED
#define __CUDA_ARCH__ 900

// A copy lands only when its thread waits for it, and spoils its destination until then.
inline void cp_async(uint4* to, const void* from) {
    if (uintptr_t(to) % 16 || uintptr_t(from) % 16) std::abort();
    emulator::Fibre& self = emulator::fibres[emulator::current];
    std::memset(to, emulator::POISON, 16);
    self.copies.push_back({to, from, self.groups});
}

inline void cp_async_commit() { ++emulator::fibres[emulator::current].groups; }

template <int PENDING>
void cp_async_wait() {
    emulator::Fibre& self = emulator::fibres[emulator::current];
    auto copy = self.copies.begin();
    for (; copy != self.copies.end() && copy->group < self.groups - PENDING; ++copy)
        std::memcpy(copy->to, copy->from, 16);
    self.copies.erase(self.copies.begin(), copy);
}

namespace emulator {
// A warp's matrices: a by row and b by column. Two sets take turns, as lanes leave a product singly.
struct Operands { int8_t a[16][32]; uint8_t b[8][32]; };
static Operands operands[32][2];

// Lane 4g + t holds four neighbouring bytes in each register, from column (of b, row) 4t or 4t + 16.
// It is given columns 2t and 2t + 1 of rows g and g + 8 of the result.
template <int ROWS, int DEPTH>
void multiply(const unsigned* a, const unsigned* b, int* const* c) {
    const int g = current % 32 / 4, t = current % 4, halves = ROWS / 8;
    Operands& warp = operands[current / 32][fibres[current].products++ % 2];
    for (int r = 0; r < halves * DEPTH / 16; ++r)
        std::memcpy(&warp.a[g + r % halves * 8][4 * t + r / halves * 16], a + r, 4);
    for (int r = 0; r < DEPTH / 16; ++r) std::memcpy(&warp.b[g][4 * t + r * 16], b + r, 4);
    if (__ballot_sync(~0u, 1) != ~0u) std::abort();
    for (int i = 0; i < 2 * halves; ++i) {
        int sum = 0;
        for (int k = 0; k < DEPTH; ++k) sum += warp.a[g + i / 2 * 8][k] * warp.b[2 * t + i % 2][k];
        *c[i] += sum;
    }
}
}  // namespace emulator

inline void mma_m16n8k32(int (&c)[4], uint4 a, unsigned b0, unsigned b1) {
    const unsigned left[] = {a.x, a.y, a.z, a.w}, right[] = {b0, b1};
    int* const sums[] = {c, c + 1, c + 2, c + 3};
    emulator::multiply<16, 32>(left, right, sums);
}

inline void mma_m8n8k16(int& c0, int& c1, unsigned a, unsigned b) {
    int* const sums[] = {&c0, &c1};
    emulator::multiply<8, 16>(&a, &b, sums);
}

inline void dp4a(int& c, unsigned a, unsigned b) {
    for (int by = 0; by < 32; by += 8) c += int8_t(a >> by) * uint8_t(b >> by);
}
