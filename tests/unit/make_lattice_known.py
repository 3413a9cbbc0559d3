"""Print test_lattice_known.h: what Microsoft SEAL makes of the operands that test_lattice.c also
builds. It needs the `tenseal` package, which has SEAL inside, and which vfl itself does not use."""

import hashlib
import struct
import tempfile

import tenseal.sealapi as seal

N, PLAIN_BITS = 8192, 40


def stream(state):
    while True:
        state = (state * 6364136223846793005 + 1442695040888963407) % 2**64
        yield state >> 8


def words(numbers):
    return struct.pack(f"<{len(numbers)}Q", *numbers)


def framed(body):
    return header[:5] + struct.pack("<BHQ", 0, 0, 16 + len(body)) + body


def load(target, head, numbers):
    with tempfile.NamedTemporaryFile() as file:
        file.write(framed(head + framed(words([len(numbers), *numbers]))))
        file.flush()
        target.load(context, file.name)
    return target


def ciphertext(numbers, parms_id, primes):
    head = words(parms_id) + struct.pack("<BQQQdQ", 0, 2, N, primes, 1, 1)
    return load(seal.Ciphertext(), head, numbers)


def show(name, numbers):
    digest = hashlib.sha256(words(numbers)).hexdigest()
    print(f'static const char seal_{name}[] =\n    "{digest}";')


def residues(x, primes):
    return [x[at] for at in range(2 * primes * N)]


moduli = seal.CoeffModulus.Create(N, [50] * 4)
primes = [modulus.value() for modulus in moduli]
parms = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
parms.set_poly_modulus_degree(N)
parms.set_coeff_modulus(moduli + seal.CoeffModulus.Create(N, [45]))  # SEAL keeps the last for keys
parms.set_plain_modulus(2**PLAIN_BITS)
context = seal.SEALContext(parms, True, seal.SEC_LEVEL_TYPE.NONE)
evaluator = seal.Evaluator(context)
with tempfile.NamedTemporaryFile() as saved:
    seal.Plaintext("1").save(saved.name)
    header = saved.read(16)  # which has the library's version

print("/* From Microsoft SEAL, by make_lattice_known.py. The digests are SHA-256. */")
print(f"#define SEAL_MOST_BITS {seal.CoeffModulus.MaxBitCount(N, seal.SEC_LEVEL_TYPE.TC128)}")
print(f"#define SEAL_PLAIN_BITS {PLAIN_BITS}")
print(f"static const uint64_t seal_primes[] = {{{', '.join(map(str, primes))}}};")

draw = stream(1)
operand = [next(draw) % p for _ in range(2) for p in primes for _ in range(N)]
cells = [next(draw) % 2**31 - 2**30 for _ in range(N)]
secret = [next(draw) % 3 - 1 for _ in range(N)]

x = ciphertext(operand, context.first_parms_id(), 4)
evaluator.transform_to_ntt_inplace(x)
show("transform", residues(x, 4))
evaluator.transform_from_ntt_inplace(x)

terms = [f"{cell % 2**PLAIN_BITS:X}x^{power}" for power, cell in enumerate(cells)]
evaluator.multiply_plain_inplace(x, seal.Plaintext(" + ".join(terms[::-1]).removesuffix("x^0")))
show("product", residues(x, 4))
evaluator.mod_switch_to_next_inplace(x)
show("dropped", residues(x, 3))

# SEAL stores a key as values. Its part under the last prime plays no role in decrypting.
key = ciphertext([s % p for p in primes for s in secret] * 2, context.first_parms_id(), 4)
evaluator.transform_to_ntt_inplace(key)
head = words(context.key_parms_id()) + struct.pack("<Qd", 5 * N, 1)
key = load(seal.SecretKey(), head, residues(key, 4)[: 4 * N] + [0] * N)
plain = seal.Plaintext()
seal.Decryptor(context, key).decrypt(x, plain)
show("plaintext", [plain[at] for at in range(N)])
