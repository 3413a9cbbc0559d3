// The GPU's cipher back ends: core/cipher/cipher.h over either engine.
//
// "device": "gpu" takes tensor where it can, and cuda elsewhere. Both give the same bytes on the
// wire as the CPU's back ends.
//
//   Back end  Needs                       Arithmetic                   Bytes a ciphertext, 2048
//                                                                      bits
//   --------  --------------------------  ---------------------------  ---------------------------
//   tensor    Compute capability 9.0      Residues, on the tensor      1,152
//             (H100, H200), and a         cores
//             2048-bit key
//
//   cuda      Compute capability 7.5 or   29-bit limbs, on the         576
//             later; any key size         integer units
//
// They are the same code over two engines. An engine (gpu/cipher/ring.cuh) multiplies modulo s^2,
// where s is n, p or q, and converts between words and its own form. Ciphertexts stay on the card
// in that form. Both use two base-s digits, as core/cipher/ring.c explains.
//
// OPERATIONS
//
// Two kernels (kernels.cuh) do every product. One gathers: it multiplies a list of numbers,
// keeping the running product in registers. The other raises to a power, by fixed windows.
//
//   Operation                  Method
//   -------------------------  -------------------------------------------------------------------
//   Add                        A gather of two
//   Encrypt                    A gather of 1 + m n and one table entry for each window of a: 64
//                              products with the largest table
//   Multiply; r^n              A power
//   Decrypt                    A power mod p^2 and one mod q^2, joined by the Chinese remainder
//                              theorem
//   Products on held features  A sort into buckets on the card, and rounds of gathers
//                              (buckets.cuh)
//   Scores                     A table of every digit's power of each encrypted coefficient, and a
//                              gather of about three entries a cell (comb.cuh)
//   Products on residuals      Rounds of gathers (schedule.cuh). The host sorts each column into
//                              buckets once, and every pass reuses that order
//
// Randomisers are ChaCha20's output, made on the card under a key that the system's generator
// gives afresh for every batch. One r^n takes as long as a few thousand, so they are made that
// many at a time, or more while the card would be idle, and each is wiped when it is used.
//
// The parties may share a card. A party's table takes at most an eighth of the memory that is free
// when it starts, and its product a quarter; longer vectors and matrices go through in blocks.
// Running out of memory ends the job with a message. The cuBLAS products use cublasDgemm even for
// Gram matrices, since cublasDsyrk is far slower on tall, skinny ones.
//
// WHAT IS CONSTANT-TIME
//
// Neither engine's products branch on values, and a power does the same products for every
// exponent of a given length. But addresses depend on secrets: the key's windows in decryption,
// the scalar's in multiplying, and a in encryption. A product's work depends on the party's shares
// or columns. Key set-up uses GMP's ordinary functions on the host. No tool has checked any of
// this on the GPU.
//
// So do not share a card with a program that you do not trust. Device memory is zeroed before it
// is freed.
#include "gpu/cipher/buckets.cuh"
#include "gpu/cipher/comb.cuh"
#include "gpu/cipher/decryptor.cuh"
#include "gpu/cipher/product.cuh"
#include "gpu/cipher/randomiser.cuh"

#include <optional>
#include <tuple>

extern "C" {
#include "core/cipher/back_ends.h"
}

namespace vfl
{
namespace
{

// Three parties may share the card. One's table takes at most an eighth of the memory that is free
// when it opens, and its product a quarter.
constexpr size_t MEMORY_SHARE = 8;
constexpr size_t MOST_PRODUCT_SLOTS = 1 << 21;

// Long vectors go through scratch memory in batches of this many waves.
constexpr size_t BATCH_WAVES = 8;

using Vector = DeviceArray<uint4>;

// The constants of embed_kernel, each as long as a ciphertext.
enum Constant {
    N,
    MINUS_N,
    N_SQUARED
};

// 1 + m n mod n^2, for m in two's complement.
__global__ void embed_kernel(uint64_t *out, const uint64_t *plain, unsigned plain_words,
                             const uint64_t *constants, unsigned words, size_t count)
{
    const size_t item = own_item();
    const unsigned wide = 2 * words;
    uint64_t sum[2 * VFL_MAX_KEY_WORDS];

    if (item >= count)
        return;
    plain += item * plain_words;
    clear_words(sum, wide);
    sum[0] = 1;
    for (unsigned i = 0; i < plain_words; i++)
        add_multiple(sum + i, words + 1, constants + N * wide, words, plain[i]);

    const uint64_t negative = plain[plain_words - 1] >> 63;
    const unsigned above = wide - plain_words;
    add_multiple(sum + plain_words, above, constants + MINUS_N * wide, above, negative);
    add_multiple(sum, wide, constants + N_SQUARED * wide, wide, negative);
    for (unsigned i = 0; i < wide; i += 2)
        reinterpret_cast<ulonglong2 *>(out)[(item * wide + i) / 2] = {sum[i], sum[i + 1]};
}

// Its public methods are the operations of vfl_cipher_ops.
class Cipher : public vfl_cipher
{
  public:
    vfl_status open(OpenRing *engine, const vfl_private_key *secret, size_t encryptions,
                    vfl_error *err)
    {
        const mpz_class n(key->n);
        size_t free_bytes = 0, all_bytes = 0;

        VFL_CUDA(cudaMemGetInfo(&free_bytes, &all_bytes));
        memory_share_ = free_bytes / MEMORY_SHARE;
        VFL_TRY(engine(ring_, n, RingSize{unsigned(key->words), wide()}, err));
        VFL_TRY(upload_integers(constants_, {n, two_to(64 * wide()) - n, n * n}, wide(), err));
        randomiser_.emplace(key, *ring_);
        if (secret != nullptr)
            VFL_TRY(decryptor_.emplace().open(engine, secret, err));
        return encryptions == 0 ? VFL_OK
                                : randomiser_->build_table(encryptions, memory_share_, err);
    }

    vfl_status vector_new(vfl_vector **out, size_t capacity, vfl_error *err)
    {
        auto vector = std::make_unique<Vector>();
        Slots room;

        *out = nullptr;
        VFL_TRY(ring_->reserve(room, *vector, capacity, err));
        *out = reinterpret_cast<vfl_vector *>(vector.release());
        return VFL_OK;
    }

    vfl_status encrypt(vfl_vector *out, const uint64_t *plain, size_t words, size_t count,
                       vfl_randomiser randomiser, vfl_error *err)
    {
        return in_batches(count, [&](size_t first, size_t size) {
            VFL_TRY(operands_.upload(plain + first * words, size * words, err));
            VFL_TRY(wire_.reserve(size * wide(), err));
            embed_kernel<<<item_blocks(size), ITEM_THREADS>>>(
                wire_.get(), operands_.get(), unsigned(words), constants_.get(), wide() / 2, size);
            VFL_TRY(ring_->read(slots(out).from(first), wire_.get(), size, err));
            return randomise(slots(out).from(first), size, randomiser, err);
        });
    }

    vfl_status rerandomise(vfl_vector *vector, size_t count, vfl_randomiser randomiser,
                           vfl_error *err)
    {
        return in_batches(count, [&](size_t first, size_t size) {
            return randomise(slots(vector).from(first), size, randomiser, err);
        });
    }

    vfl_status decrypt(uint64_t *plain, const vfl_vector *in, size_t count, vfl_error *err)
    {
        if (!decryptor_)
            return vfl_fail(err, VFL_EINPUT, "this party has no private key to decrypt with");
        return in_batches(count, [&](size_t first, size_t size) {
            VFL_TRY(write_wire(slots(in).from(first), size, err));
            VFL_TRY(decryptor_->decrypt(wire_.get(), wire_.get(), size, err));
            return wire_.download(plain + first * key->words, size * key->words, err);
        });
    }

    vfl_status add(vfl_vector *out, const vfl_vector *a, const vfl_vector *b, size_t count,
                   vfl_error *err)
    {
        return count == 0 ? VFL_OK
                          : ring_->gather(Pairs{slots(out), slots(a), slots(b)}, count, err);
    }

    vfl_status multiply(vfl_vector *out, const vfl_vector *in, const uint64_t *scalars,
                        unsigned bits, size_t count, vfl_error *err)
    {
        const unsigned words = unsigned(vfl_ceil_div(bits, 64));

        return in_batches(count, [&](size_t first, size_t size) {
            VFL_TRY(operands_.upload(scalars + first * words, size * words, err));
            return ring_->power(slots(out).from(first), slots(in).from(first),
                                Exponents{operands_.get(), words, bits}, size, err);
        });
    }

    vfl_status place(vfl_vector *out, size_t at, const uint64_t *wire, size_t count, vfl_error *err)
    {
        return in_batches(count, [&](size_t first, size_t size) {
            VFL_TRY(wire_.upload(wire + first * wide(), size * wide(), err));
            return ring_->read(slots(out).from(at + first), wire_.get(), size, err);
        });
    }

    vfl_status to_wire(uint64_t *wire, const vfl_vector *in, size_t count, vfl_error *err)
    {
        return in_batches(count, [&](size_t first, size_t size) {
            VFL_TRY(write_wire(slots(in).from(first), size, err));
            return wire_.download(wire + first * wide(), size * wide(), err);
        });
    }

    vfl_status prepare(vfl_prepared **out, const vfl_exponents *columns, size_t column_count,
                       size_t rows, vfl_error *err)
    {
        const size_t slot_limit = vfl_min(MOST_PRODUCT_SLOTS, memory_share_ / ring_->slot_bytes());
        auto matrix = std::make_unique<Prepared>();

        *out = nullptr;
        VFL_TRY(matrix->open(columns, column_count, rows, slot_limit, ring_->wave(), err));
        *out = reinterpret_cast<vfl_prepared *>(matrix.release());
        return VFL_OK;
    }

    vfl_status product_feed(const vfl_prepared *matrix, const vfl_vector *chunk, size_t first_row,
                            size_t count, vfl_error *err)
    {
        return reinterpret_cast<const Prepared *>(matrix)->feed(*ring_, product_, slots(chunk),
                                                                first_row, count, err);
    }

    vfl_status product_finish(vfl_vector *out, const vfl_prepared *matrix, vfl_error *err)
    {
        return reinterpret_cast<const Prepared *>(matrix)->finish(*ring_, product_, slots(out),
                                                                  err);
    }

    // Held rows take at most a third of the memory that is free, which leaves the same party's
    // other work, and its partner's rows, their turn.
    vfl_powers_room powers_room() const
    {
        size_t free_bytes = 0, all_bytes = 0;

        cudaMemGetInfo(&free_bytes, &all_bytes); // a broken card fails the next call too
        return {false, free_bytes / 3 / ring_->slot_bytes(),
                vfl_min(MOST_PRODUCT_SLOTS, free_bytes / MEMORY_SHARE / ring_->slot_bytes()),
                ring_->pair_cost() * 2 + 1};
    }

    vfl_status powers_start(const vfl_powers *powers, vfl_error *err)
    {
        return buckets_.start(*ring_, *powers, err);
    }

    vfl_status powers_feed(const vfl_powers *powers, const vfl_vector *bases, size_t first_row,
                           const vfl_i128 *scalars, size_t stride, size_t count, vfl_error *err)
    {
        return buckets_.feed(*ring_, *powers, slots(bases).from(first_row * powers->width), scalars,
                             stride, count, err);
    }

    vfl_status powers_finish(const vfl_powers *powers, uint64_t *wire, vfl_error *err)
    {
        const size_t count = vfl_powers_results(powers);
        Slots results;

        VFL_TRY(buckets_.finish(*ring_, *powers, results, err));
        VFL_TRY(write_wire(results, count, err));
        return wire_.download(wire, count * wide(), err);
    }

    vfl_status comb_start(unsigned *field_bits, const uint64_t *bases, size_t count, unsigned bits,
                          size_t uses, vfl_error *err)
    {
        VFL_TRY(wire_.upload(bases, count * wide(), err));
        return comb_.start(*ring_, field_bits, wire_.get(), count, bits, uses, memory_share_, err);
    }

    vfl_status comb_product(uint64_t *wire, const uint64_t *exponents, size_t count, vfl_error *err)
    {
        Slots products;

        VFL_TRY(comb_.multiply(*ring_, products, exponents, count, err));
        VFL_TRY(write_wire(products, count, err));
        return wire_.download(wire, count * wide(), err);
    }

    vfl_status stock(size_t count, vfl_error *err)
    {
        const size_t most = memory_share_ / 4 / ring_->slot_bytes();

        return randomiser_->stock(vfl_min(count, most), err);
    }

    vfl_status wait(vfl_error *err)
    {
        VFL_CUDA(cudaStreamSynchronize(nullptr));
        return VFL_OK;
    }

  private:
    // The words in a ciphertext.
    unsigned wide() const
    {
        return unsigned(2 * key->words);
    }

    Slots slots(const vfl_vector *vector) const
    {
        return ring_->slots(*reinterpret_cast<const Vector *>(vector));
    }

    template <class Work> vfl_status in_batches(size_t count, Work work) const
    {
        const size_t batch = BATCH_WAVES * ring_->wave();

        for (size_t first = 0; first < count; first += batch)
            VFL_TRY(work(first, vfl_min(batch, count - first)));
        return VFL_OK;
    }

    vfl_status randomise(Slots numbers, size_t count, vfl_randomiser randomiser, vfl_error *err)
    {
        if (randomiser == VFL_FULL)
            return randomiser_->apply_full(numbers, count, err);
        if (!randomiser_->has_table())
            VFL_TRY(randomiser_->build_table(count, memory_share_, err));
        return randomiser_->apply_table(numbers, count, err);
    }

    vfl_status write_wire(Slots in, size_t count, vfl_error *err)
    {
        VFL_TRY(wire_.reserve(count * wide(), err));
        return ring_->write(wire_.get(), in, count, err);
    }

    size_t memory_share_ = 0;
    std::unique_ptr<Ring> ring_;
    std::optional<Randomiser> randomiser_;
    std::optional<Decryptor> decryptor_;
    DeviceArray<uint64_t> constants_, operands_, wire_;
    DeviceArray<uint4> product_;
    Buckets buckets_;
    Comb comb_;
};

// No exception may reach C. Every operation's last argument is its vfl_error.
template <auto METHOD, class... Arguments>
vfl_status call(vfl_cipher *cipher, Arguments... arguments)
{
    try {
        return (static_cast<Cipher *>(cipher)->*METHOD)(arguments...);
    } catch (const std::bad_alloc &) {
        return vfl_no_memory(std::get<sizeof...(Arguments) - 1>(std::tie(arguments...)));
    }
}

template <const vfl_cipher_ops *OPS, OpenRing *ENGINE>
vfl_status open(vfl_cipher **out, const vfl_public_key *key, const vfl_private_key *secret,
                size_t encryptions, vfl_error *err)
{
    std::unique_ptr<Cipher> cipher(new (std::nothrow) Cipher);

    *out = nullptr;
    if (cipher == nullptr)
        return vfl_no_memory(err);
    cipher->ops = OPS;
    cipher->key = key;
    VFL_TRY(call<&Cipher::open>(cipher.get(), ENGINE, secret, encryptions, err));
    *out = cipher.release();
    return VFL_OK;
}

void close(vfl_cipher *cipher)
{
    delete static_cast<Cipher *>(cipher);
}

vfl_powers_room powers_room(const vfl_cipher *cipher)
{
    return static_cast<const Cipher *>(cipher)->powers_room();
}

template <class Own, class Handle> void release(vfl_cipher *, Handle *handle)
{
    delete reinterpret_cast<Own *>(handle);
}

bool supports_tensor(const vfl_public_key *key)
{
    try {
        return tensor_supports(mpz_class(key->n));
    } catch (const std::bad_alloc &) {
        return false;
    }
}

constexpr vfl_cipher_ops back_end(const char *name, decltype(vfl_cipher_ops::supports) supports,
                                  decltype(vfl_cipher_ops::open) open)
{
    vfl_cipher_ops ops{};

    ops.name = name;
    ops.supports = supports;
    ops.open = open;
    ops.close = close;
    ops.vector_new = call<&Cipher::vector_new>;
    ops.vector_free = release<Vector>;
    ops.encrypt = call<&Cipher::encrypt>;
    ops.rerandomise = call<&Cipher::rerandomise>;
    ops.decrypt = call<&Cipher::decrypt>;
    ops.add = call<&Cipher::add>;
    ops.multiply = call<&Cipher::multiply>;
    ops.from_wire = vfl_check_and_place;
    ops.to_wire = call<&Cipher::to_wire>;
    ops.prepare = call<&Cipher::prepare>;
    ops.prepared_free = release<Prepared>;
    ops.product_feed = call<&Cipher::product_feed>;
    ops.product_finish = call<&Cipher::product_finish>;
    ops.powers_room = powers_room;
    ops.place = call<&Cipher::place>;
    ops.powers_start = call<&Cipher::powers_start>;
    ops.powers_feed = call<&Cipher::powers_feed>;
    ops.powers_finish = call<&Cipher::powers_finish>;
    ops.comb_start = call<&Cipher::comb_start>;
    ops.comb_product = call<&Cipher::comb_product>;
    ops.stock = call<&Cipher::stock>;
    ops.wait = call<&Cipher::wait>;
    return ops;
}

const vfl_cipher_ops tensor = back_end("tensor", supports_tensor, open<&tensor, open_tensor_ring>);
const vfl_cipher_ops portable =
    back_end("cuda", vfl_supports_any_key, open<&portable, open_limb_ring>);

} // namespace
} // namespace vfl

extern "C" VFL_EXPORT const vfl_cipher_ops *const vfl_gpu_ciphers[] = {&vfl::tensor, &vfl::portable,
                                                                       nullptr};
