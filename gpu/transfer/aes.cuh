// AES-128 (FIPS 197) by two tables in shared memory. Each lane of a warp has a copy in a bank of
// its own, so no look-up waits for another, and the time does not depend on the key or the text.
//
// A block's bytes are read as four little-endian words, each a column of the state.
#pragma once

#include <cstdint>
#include <cuda_runtime.h>

namespace vfl
{

struct RoundKeys {
    uint4 of_round[11];
};

__device__ inline uint4 operator^(uint4 a, uint4 b)
{
    return {a.x ^ b.x, a.y ^ b.y, a.z ^ b.z, a.w ^ b.w};
}

class Aes
{
  public:
    // A byte's entries are a column of MixColumns for each lane, and then the same turned by two
    // rows. They take 256 bytes, so that one instruction makes an address from a byte and a lane.
    static constexpr unsigned LANES = 32, SHARED_BYTES = 256 * 2 * LANES * sizeof(uint32_t);

    // All the threads of a block make one together, in their dynamic shared memory.
    __device__ Aes() : lane_offset_(threadIdx.x % LANES * sizeof(uint32_t))
    {
        for (unsigned at = threadIdx.x; at < 2 * 256; at += blockDim.x) {
            const uint32_t s = substitute(at / 2), twice = times(s, 2);
            const uint32_t column = twice | s << 8 | s << 16 | (twice ^ s) << 24;

            for (unsigned lane = 0; lane < LANES; lane++)
                table()[at * LANES + (lane + at) % LANES] =
                    __funnelshift_l(column, column, at % 2 * 16);
        }
        __syncthreads();
    }

    __device__ void expand(RoundKeys &out, uint4 key) const
    {
        uint32_t constant = 1;

        out.of_round[0] = key;
        for (unsigned round = 1; round <= 10; round++, constant = times(constant, 2)) {
            const uint32_t turned = __funnelshift_r(key.w, key.w, 8);

            key.x ^= substituted(turned, turned, turned, turned) ^ constant;
            key.y ^= key.x;
            key.z ^= key.y;
            key.w ^= key.z;
            out.of_round[round] = key;
        }
    }

    __device__ uint4 encipher(const RoundKeys &keys, uint4 text) const
    {
        uint4 s = text ^ keys.of_round[0];

#pragma unroll
        for (unsigned round = 1; round < 10; round++)
            s = uint4{mixed(s.x, s.y, s.z, s.w), mixed(s.y, s.z, s.w, s.x),
                      mixed(s.z, s.w, s.x, s.y), mixed(s.w, s.x, s.y, s.z)} ^
                keys.of_round[round];
        return uint4{substituted(s.x, s.y, s.z, s.w), substituted(s.y, s.z, s.w, s.x),
                     substituted(s.z, s.w, s.x, s.y), substituted(s.w, s.x, s.y, s.z)} ^
               keys.of_round[10];
    }

  private:
    // In the field of 256 elements. It is used on public numbers only.
    __device__ static uint32_t times(uint32_t a, uint32_t b)
    {
        uint32_t product = 0;

        for (; b != 0; b >>= 1, a = a << 1 ^ (a >> 7) * 0x11b)
            product ^= (b & 1) * a;
        return product;
    }

    // The S-box: the power 254, which is the inverse, and then an affine map.
    __device__ static uint32_t substitute(uint32_t byte)
    {
        uint32_t inverse = 1;

        for (unsigned bit = 1; bit < 8; bit++) {
            byte = times(byte, byte);
            inverse = times(inverse, byte);
        }
        const uint32_t spread = inverse ^ inverse << 1 ^ inverse << 2 ^ inverse << 3 ^ inverse << 4;
        return (spread ^ spread >> 8 ^ 0x63) & 0xff;
    }

    __device__ static uint32_t *table()
    {
        extern __shared__ uint32_t aes_table[];

        return aes_table;
    }

    // The entry of one of a word's bytes, as it is or turned.
    __device__ uint32_t look_up(uint32_t word, unsigned row, bool turned) const
    {
        const uint32_t offset = __byte_perm(word, lane_offset_, 0x5504 | row << 4);

        return *reinterpret_cast<const uint32_t *>(
            reinterpret_cast<const char *>(table() + turned * LANES) + offset);
    }

    // A column after a whole round, from the four whose rows are shifted into it.
    __device__ uint32_t mixed(uint32_t a, uint32_t b, uint32_t c, uint32_t d) const
    {
        const uint32_t odd = look_up(b, 1, false) ^ look_up(d, 3, true);

        return look_up(a, 0, false) ^ look_up(c, 2, true) ^ __funnelshift_l(odd, odd, 8);
    }

    // The same with no mixing.
    __device__ uint32_t substituted(uint32_t a, uint32_t b, uint32_t c, uint32_t d) const
    {
        return (look_up(a, 0, true) & 0xff) | (look_up(b, 1, false) & 0xff00) |
               (look_up(c, 2, false) & 0xff0000) | (look_up(d, 3, true) & 0xff000000);
    }

    uint32_t lane_offset_;
};

} // namespace vfl
