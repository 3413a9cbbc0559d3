/* From Microsoft SEAL, by make_lattice_known.py. The digests are SHA-256. */
#define SEAL_MOST_BITS 218
#define SEAL_PLAIN_BITS 40
static const uint64_t seal_primes[] = {1125899905351681, 1125899905744897, 1125899906629633,
                                       1125899906826241};
static const char seal_transform[] =
    "5b9971fb61d002c3ab297e2ba6885993c9fdd657fb7fcfe94be96338b5b1211b";
static const char seal_product[] =
    "1bf02a7b70a563d62a3bee8cde6622e4e06d24683caa954d4575474d3c74eab5";
static const char seal_dropped[] =
    "4329c648a25f5d8f595c1f3d35edba0f8131395d0ff18a2407f5c27be3f68af7";
static const char seal_plaintext[] =
    "7b90e42d4f091d700dacbbc5818f9db22eb2d28022277898c0b4cab91218d6a8";
