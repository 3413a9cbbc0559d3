#include "fl/net/tls.h"

#include "fl/job/address.h"
#include "fl/net/certificate.h"
#include "fl/net/frame.h"

#include <arpa/inet.h>
#include <errno.h>
#include <math.h>
#include <openssl/err.h>
#include <poll.h>
#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define MAGIC "vfl-tls-1"
#define EXPORTER_LABEL "EXPORTER-vfl-identity"
#define WRITE_BUFFER (256 << 10)

enum {
    CALLER,
    ANSWERER
};

typedef struct {
    char magic[15];
    uint8_t standing;
    vfl_rank_name from, to;
    uint8_t identity[VFL_IDENTITY_BYTES]; /* zeros for none */
    uint8_t fresh_key[VFL_IDENTITY_BYTES];
} introduction;

typedef struct {
    char objection[320]; /* why the sender does not accept the receiver; empty if it does */
    uint8_t mac[crypto_generichash_BYTES];
} proof;

typedef struct {
    const vfl_credentials *ours;
    SSL *ssl;
    size_t side;
    double deadline;
    vfl_key_pair fresh;
    introduction said[2]; /* by side */
    size_t *peers, jobs;  /* as for vfl_tls_answer_any; or NULL and 0 */
    const char *cause;    /* of a failed call to OpenSSL */
} handshake;

static const char *cause_of(int kind, int system_error)
{
    const unsigned long code = ERR_peek_error();

    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return "the other side was silent";
    if (code != 0 && !ERR_SYSTEM_ERROR(code) && ERR_reason_error_string(code) != NULL &&
        ERR_GET_REASON(code) != SSL_R_UNEXPECTED_EOF_WHILE_READING)
        return ERR_reason_error_string(code);
    if (kind == SSL_ERROR_SYSCALL && system_error != 0)
        return strerror(system_error);
    return "the other side hung up";
}

/* After an SSL call gave `result`: wait until it is worth repeating. False if it never will be, and
 * shake->cause then says why. */
static bool may_retry(handshake *shake, int result)
{
    const int system_error = errno, kind = SSL_get_error(shake->ssl, result);
    struct pollfd socket = {SSL_get_rfd(shake->ssl), kind == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT,
                            0};
    const double left = shake->deadline - vfl_now();
    const bool hopeless =
        (kind != SSL_ERROR_WANT_READ && kind != SSL_ERROR_WANT_WRITE) || left <= 0;

    if (hopeless)
        shake->cause = cause_of(kind, system_error);
    else
        poll(&socket, 1, (int)ceil(1000 * fmin(left, 60)));
    ERR_clear_error();
    return !hopeless;
}

static bool write_all(handshake *shake, const void *bytes, size_t length)
{
    for (size_t done = 0, step = 0; done < length; done += step) {
        step = 0;
        if (!SSL_write_ex(shake->ssl, (const char *)bytes + done, length - done, &step) &&
            !may_retry(shake, 0))
            return false;
    }
    if (BIO_flush(SSL_get_wbio(shake->ssl)) > 0) /* so little always fits a new socket */
        return true;
    shake->cause = strerror(errno);
    return false;
}

static bool read_all(handshake *shake, void *bytes, size_t length)
{
    for (size_t done = 0, step = 0; done < length; done += step) {
        step = 0;
        if (!SSL_read_ex(shake->ssl, (char *)bytes + done, length - done, &step) &&
            !may_retry(shake, 0))
            return false;
    }
    return true;
}

/* The MAC in the proof by `side`. It is keyed by a product of these two keys, unless that side has
 * no identity. */
static bool make_mac(uint8_t *mac, const handshake *shake, size_t side, const char *objection,
                     const uint8_t *secret_key, const uint8_t *public_key)
{
    struct {
        uint8_t exported[32], side;
        introduction said[2];
        char objection[sizeof((proof *)0)->objection];
    } text = {.side = (uint8_t)side, .said = {shake->said[0], shake->said[1]}};
    uint8_t key[crypto_scalarmult_BYTES] = {0};

    memcpy(text.objection, objection, sizeof text.objection);
    const bool ok =
        SSL_export_keying_material(shake->ssl, text.exported, sizeof text.exported, EXPORTER_LABEL,
                                   strlen(EXPORTER_LABEL), NULL, 0, 0) > 0 &&
        (sodium_is_zero(shake->said[side].identity, VFL_IDENTITY_BYTES) ||
         crypto_scalarmult(key, secret_key, public_key) == 0);
    crypto_generichash(mac, crypto_generichash_BYTES, (const uint8_t *)&text, sizeof text, key,
                       sizeof key);
    sodium_memzero(key, sizeof key);
    return ok;
}

static bool introduce(handshake *shake, const vfl_rank_name *to)
{
    introduction *ours = &shake->said[shake->side];

    *ours = (introduction){.magic = MAGIC,
                           .standing = shake->ours->standing,
                           .from = vfl_rank_named(shake->ours->job, shake->ours->rank),
                           .to = *to};
    memcpy(ours->identity, shake->ours->identity.public_key, VFL_IDENTITY_BYTES);
    memcpy(ours->fresh_key, shake->fresh.public_key, VFL_IDENTITY_BYTES);
    return write_all(shake, ours, sizeof *ours);
}

static bool hear_introduction(handshake *shake)
{
    introduction *theirs = &shake->said[1 - shake->side];

    return read_all(shake, theirs, sizeof *theirs) &&
           strncmp(theirs->magic, MAGIC, sizeof theirs->magic) == 0 &&
           vfl_is_printable(theirs->from.text, sizeof theirs->from.text) &&
           vfl_is_printable(theirs->to.text, sizeof theirs->to.text);
}

/* Who the other side says it is. *peer is whom we called, if we did. */
static vfl_status recognise(const handshake *shake, size_t *peer, vfl_error *err)
{
    const vfl_job *job = shake->ours->job;
    const introduction *theirs = &shake->said[1 - shake->side];
    const vfl_rank_name us = vfl_rank_named(job, shake->ours->rank);

    for (size_t rank = 0; rank < vfl_rank_end(job) && *peer == SIZE_MAX; rank++)
        if (vfl_ranks_talk(job, rank, shake->ours->rank) &&
            strcmp(theirs->from.text, vfl_rank_named(job, rank).text) == 0)
            *peer = rank;
    if (*peer == SIZE_MAX)
        return vfl_fail(err, VFL_EPROTO, "the job here has no other party named %s",
                        theirs->from.text);
    if (strcmp(theirs->from.text, vfl_rank_named(job, *peer).text) != 0)
        return vfl_fail(err, VFL_EPROTO, "%s answers where the job here expects %s",
                        theirs->from.text, vfl_rank_named(job, *peer).text);
    VFL_TRY(vfl_credentials_check(shake->ours, *peer, theirs->identity, shake->ssl, err));
    if (strcmp(theirs->to.text, us.text) != 0)
        return vfl_fail(err, VFL_EPROTO, "%s asks for %s, but this is %s", theirs->from.text,
                        theirs->to.text, us.text);
    return VFL_OK;
}

/* Whether the caller sets out to be this party, whatever else is wrong. */
static bool claims_to_be(const handshake *shake, const vfl_job_party *party)
{
    if (party->identity != NULL)
        return vfl_identity_is_pinned(party, shake->said[CALLER].identity);
    return vfl_certificate_names(party, SSL_get0_peer_certificate(shake->ssl));
}

/* The objection tells a stranger nothing of the guests: only what is wrong with its certificate.
 * That is as the job sees it whose party it claims to be, since the rest see only a wrong name. */
static vfl_status recognise_among(const handshake *shake, size_t *peer, vfl_error *err)
{
    const introduction *theirs = &shake->said[CALLER];
    const vfl_rank_name us = shake->said[ANSWERER].from;
    handshake one = *shake;
    bool explained = false;
    vfl_error fault;

    if (strcmp(theirs->to.text, us.text) != 0)
        return vfl_fail(err, VFL_EPROTO, "%s asks for %s, but this is %s", theirs->from.text,
                        theirs->to.text, us.text);
    vfl_explain(err, "the policy here does not name the identity %s",
                vfl_identity_show(theirs->identity).text);
    for (size_t i = 0; i < shake->jobs; i++, one.ours++) {
        const vfl_job *job = one.ours->job;
        size_t rank = SIZE_MAX;
        const bool accepted = recognise(&one, &rank, &fault) == VFL_OK;
        shake->peers[i] = accepted ? rank : SIZE_MAX;
        if (accepted)
            *peer = rank;
        if (accepted || rank == SIZE_MAX || explained)
            continue;
        const vfl_job_party *party = &job->parties[vfl_rank_party(job, rank)];
        explained = claims_to_be(shake, party);
        if (explained ||
            (party->identity == NULL && sodium_is_zero(theirs->identity, VFL_IDENTITY_BYTES)))
            *err = fault;
    }
    return *peer != SIZE_MAX ? VFL_OK : VFL_EPROTO;
}

static vfl_status trade_proofs(handshake *shake, size_t *peer, vfl_error *err)
{
    const size_t us = shake->side, them = 1 - us;
    const vfl_status verdict =
        shake->jobs > 0 ? recognise_among(shake, peer, err) : recognise(shake, peer, err);
    proof ours = {0}, theirs;
    uint8_t wanted[sizeof theirs.mac];

    /* It names parties, public keys and OpenSSL's findings, and nothing of any data. */
    if (verdict != VFL_OK)
        snprintf(ours.objection, sizeof ours.objection, "%.*s", (int)sizeof ours.objection - 1,
                 err->message);
    const bool traded = make_mac(ours.mac, shake, us, ours.objection,
                                 shake->ours->identity.secret_key, shake->said[them].fresh_key) &&
                        write_all(shake, &ours, sizeof ours) &&
                        read_all(shake, &theirs, sizeof theirs);
    VFL_TRY(verdict);
    if (!traded)
        return vfl_fail(err, VFL_EIO,
                        "the connection broke while the two sides proved who they are: %s",
                        shake->cause);
    if (!make_mac(wanted, shake, them, theirs.objection, shake->fresh.secret_key,
                  shake->said[them].identity) ||
        sodium_memcmp(wanted, theirs.mac, sizeof wanted) != 0 ||
        !vfl_is_printable(theirs.objection, sizeof theirs.objection))
        return vfl_fail(
            err, VFL_EPROTO,
            "%s cannot prove its identity: it lacks the key, or something between us opens TLS",
            shake->said[them].from.text);
    if (theirs.objection[0] != '\0')
        return vfl_refuse(err, "another party does not accept it",
                          "%s does not accept us, and says: %s", shake->said[them].from.text,
                          theirs.objection);
    return VFL_OK;
}

/* Name the party that we call (SNI), for a firewall that routes by name. RFC 6066 allows no IP
 * address there, and no final dot. */
static void name_server(SSL *ssl, const vfl_job_party *party)
{
    vfl_address address = {0};
    const bool dialled = party->address != NULL && vfl_address_parse(&address, party->address);
    const char *names[] = {dialled ? address.host : NULL, party->certificate_name};
    char name[sizeof address.host];
    struct in_addr number;

    for (size_t i = 0; i < VFL_COUNT(names); i++) {
        if (names[i] == NULL || names[i][0] == '\0' || strchr(names[i], ':') != NULL ||
            inet_pton(AF_INET, names[i], &number) == 1)
            continue;
        const size_t length = strlen(names[i]);
        snprintf(name, sizeof name, "%.*s", (int)length - (names[i][length - 1] == '.'), names[i]);
        if (SSL_set_tlsext_host_name(ssl, name))
            return;
    }
}

static vfl_status shake_hands(handshake *shake, size_t *peer, vfl_error *err)
{
    const vfl_job *job = shake->ours->job;
    const vfl_rank_name called = vfl_rank_named(job, *peer);
    int result = 0;

    if (shake->side == CALLER)
        name_server(shake->ssl, &job->parties[vfl_rank_party(job, *peer)]);
    ERR_clear_error();
    (shake->side == CALLER ? SSL_set_connect_state : SSL_set_accept_state)(shake->ssl);
    while ((result = SSL_do_handshake(shake->ssl)) != 1)
        if (!may_retry(shake, result))
            return vfl_fail(err, VFL_EIO, "the TLS 1.3 handshake failed: %s", shake->cause);
    if (!(shake->side == CALLER
              ? introduce(shake, &called) && hear_introduction(shake)
              : hear_introduction(shake) && introduce(shake, &shake->said[CALLER].from)))
        return vfl_fail(err, VFL_EIO, "TLS is open, but no introduction came: %s", shake->cause);
    return trade_proofs(shake, peer, err);
}

/* Records are small, so those that are written together share a system call. */
static SSL *new_session(SSL_CTX *context, int socket)
{
    SSL *ssl = SSL_new(context);
    BIO *wire = BIO_new_socket(socket, BIO_NOCLOSE), *buffer = BIO_new(BIO_f_buffer());

    if (ssl != NULL && wire != NULL && buffer != NULL &&
        BIO_set_write_buffer_size(buffer, WRITE_BUFFER) > 0 && BIO_up_ref(wire)) {
        SSL_set0_rbio(ssl, wire);
        SSL_set0_wbio(ssl, BIO_push(buffer, wire));
        return ssl;
    }
    BIO_free(wire);
    BIO_free(buffer);
    SSL_free(ssl);
    return NULL;
}

static vfl_status open_session(handshake *shake, vfl_connection *out, int socket, size_t peer,
                               vfl_error *err)
{
    shake->ssl = new_session(shake->ours->context, socket);
    shake->side = peer == SIZE_MAX ? ANSWERER : CALLER;
    shake->cause = "the other side is not vfl";
    *out = (vfl_connection){.peer = peer};
    if (shake->ssl == NULL)
        return vfl_no_memory(err);
    vfl_key_pair_new(&shake->fresh);
    const vfl_status status = shake_hands(shake, &out->peer, err);
    sodium_memzero(&shake->fresh, sizeof shake->fresh);
    out->standing = shake->said[1 - shake->side].standing != 0;
    if (status == VFL_OK)
        out->ssl = shake->ssl;
    else
        SSL_free(shake->ssl);
    return status;
}

vfl_status vfl_tls_connect(const vfl_credentials *ours, vfl_connection *out, int socket,
                           size_t peer, double deadline, vfl_error *err)
{
    handshake shake = {.ours = ours, .deadline = deadline};

    return open_session(&shake, out, socket, peer, err);
}

vfl_status vfl_tls_answer_any(const vfl_credentials *ours, size_t *peers, size_t count,
                              vfl_connection *out, int socket, double deadline, vfl_error *err)
{
    handshake shake = {.ours = ours, .deadline = deadline, .jobs = count};

    shake.peers = peers;
    return open_session(&shake, out, socket, SIZE_MAX, err);
}

void vfl_tls_close(SSL *ssl)
{
    if (ssl == NULL)
        return;
    const int socket = SSL_get_rfd(ssl);
    SSL_free(ssl);
    close(socket);
}
