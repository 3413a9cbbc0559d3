/* A weighted sum under encryption.
 *     cc example.c $(pkg-config --cflags --libs vfl) && ./a.out */
#include <stdio.h>
#include <vfl/paillier.h>

int main(void)
{
    const int64_t amounts[3] = {120, -45, 7};
    const int32_t weights[3] = {2, 4, -1};
    uint64_t encrypted[3][64], sum[64]; /* 64 words: a ciphertext under a 2048-bit key */
    vfl_paillier *owner = NULL, *analyst = NULL;
    int64_t total = 0;

    /* The owner makes a key and encrypts. The analyst has the public key and the weights. */
    const int failed = vfl_paillier_generate(&owner, 2048, "auto") ||
                       vfl_paillier_encrypt(owner, encrypted[0], amounts, 1, 3) ||
                       vfl_paillier_open(&analyst, vfl_paillier_public_key(owner), "auto") ||
                       vfl_paillier_dot(analyst, sum, 1, weights, encrypted[0], 3) ||
                       vfl_paillier_rerandomise(analyst, sum, sum, 1) ||
                       vfl_paillier_decrypt(owner, &total, 1, sum, 1);

    if (failed)
        fprintf(stderr, "%s\n", vfl_paillier_error());
    else
        printf("%lld, by %s\n", (long long)total, vfl_paillier_back_end(owner));
    vfl_paillier_close(analyst);
    vfl_paillier_close(owner);
    return failed;
}
