#include "fl/job/keys.h"

#include "core/link/link.h"

#include <ctype.h>
#include <string.h>

#define JOB(field) .offset = offsetof(vfl_job, field)
#define PARTY(field) .offset = offsetof(vfl_job_party, field)
#define PLACED(field) PARTY(field), .given = offsetof(vfl_job_party, given.field)
#define ONE_OF(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})
#define RANGE(from, to) .least = (from), .most = (to)
#define DEFAULT(text) .fallback = (text)
#define AGREED .agreed = true
#define AGREED_IF_USED .agreed = true, .if_used = true
#define AGREED_FOR_SCORING .agreed = true, .scoring = true

/* The choices of a VFL_KEY_ENUM are in the order of its enum. The default of a PLACED key depends
 * on where the parties run, and vfl_job_place fills it in. */
const vfl_key vfl_keys[] = {
    {"guest", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_GUEST},
    {"hosts", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_HOST},
    {"arbiter", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_ARBITER},
    {"model", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_MODEL},
    {"train", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_TRAIN},
    {"validation", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_VALIDATION},
    {"crypto", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_CRYPTO},
    {"privacy", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_PRIVACY},
    {"scorecard", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_SCORECARD},
    {"serve", VFL_IN_TOP, VFL_KEY_SECTION, .opens = VFL_IN_SERVE},
    {"align", VFL_IN_TOP, VFL_KEY_SWITCH, JOB(same_order), ONE_OF("psi", "same_order"),
     AGREED_FOR_SCORING},
    {"protocol", VFL_IN_TOP, VFL_KEY_SWITCH, JOB(two_party), ONE_OF("arbiter", "two_party"),
     AGREED_FOR_SCORING},
    {"device", VFL_IN_TOP, VFL_KEY_ENUM, JOB(device), ONE_OF("auto", "cpu", "gpu", "reference")},
    {"shards", VFL_IN_TOP, VFL_KEY_COUNT, JOB(shards), DEFAULT("1"), RANGE(1, 64),
     AGREED_FOR_SCORING},
    {"timeout", VFL_IN_TOP, VFL_KEY_NUMBER, JOB(timeout), DEFAULT("60"), RANGE(1, 1e6)},
    {"wait", VFL_IN_TOP, VFL_KEY_NUMBER, JOB(wait), DEFAULT("14400"), RANGE(1, 1e6)},
    {"proxy", VFL_IN_TOP, VFL_KEY_TEXT, JOB(proxy)},
    {"audit", VFL_IN_TOP, VFL_KEY_FLAG, JOB(audit)},
    {"output", VFL_IN_TOP, VFL_KEY_TEXT, JOB(output)},
    {"state", VFL_IN_TOP, VFL_KEY_INPUT, JOB(state)},
    {"predictions", VFL_IN_TOP, VFL_KEY_TEXT, JOB(predictions)},
    {"allow_unconverged", VFL_IN_TOP, VFL_KEY_FLAG, JOB(allow_unconverged)},

    {"name", VFL_IN_HOST, VFL_KEY_TEXT, PARTY(name)},
    {"data", VFL_IN_DATA_PARTY, VFL_KEY_INPUT, PARTY(data)},
    {"validation", VFL_IN_DATA_PARTY, VFL_KEY_INPUT, PARTY(validation)},
    {"id", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.id), DEFAULT("id")},
    {"match", VFL_IN_DATA_PARTY, VFL_KEY_MATCH, PARTY(table.match)},
    {"id_zeros", VFL_IN_DATA_PARTY, VFL_KEY_ENUM, PARTY(table.id_zeros),
     ONE_OF("check", "keep", "ignore")},
    {"label", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.label), DEFAULT("y")},
    {"event", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(event)},
    {"weight", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.weight)},
    {"exposure", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.exposure)},
    {"offset", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.offset)},
    {"incumbent", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.incumbent)},
    {"segments", VFL_IN_GUEST, VFL_KEY_NAMES, PARTY(table.segments)},
    {"group", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.group)},
    {"date", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.date)},
    {"date_format", VFL_IN_GUEST, VFL_KEY_TEXT, PARTY(table.date_format)},
    {"proportions", VFL_IN_GUEST, VFL_KEY_FLAG, PARTY(proportions)},
    {"unmatched", VFL_IN_GUEST, VFL_KEY_SWITCH, PARTY(guest_only), ONE_OF("skip", "guest_only")},
    {"reasons", VFL_IN_GUEST, VFL_KEY_COUNT, PARTY(reasons), RANGE(0, VFL_MAX_REASONS)},
    {"event_rate", VFL_IN_GUEST, VFL_KEY_NUMBER, PARTY(event_rate), RANGE(1e-9, 0.999999)},
    {"share_model", VFL_IN_GUEST, VFL_KEY_FLAG, PLACED(share_model)},
    {"disclose", VFL_IN_HOST, VFL_KEY_ENUM, PLACED(disclose), ONE_OF("nothing", "sums", "model")},
    {"min_rows", VFL_IN_HOST, VFL_KEY_COUNT, PLACED(min_rows), RANGE(0, 1e12)},
    {"max_passes", VFL_IN_HOST, VFL_KEY_COUNT, PLACED(max_passes), RANGE(1, 1e12)},
    {"score_rounding", VFL_IN_HOST, VFL_KEY_NUMBER, PARTY(score_rounding), RANGE(0, 1e12),
     .unset = -1},
    {"max_scores", VFL_IN_HOST, VFL_KEY_COUNT, PARTY(max_scores), RANGE(1, 1e15)},
    {"lookups", VFL_IN_HOST, VFL_KEY_SWITCH, PARTY(logged), ONE_OF("anonymous", "logged")},
    {"disclose_reasons", VFL_IN_HOST, VFL_KEY_FLAG, PARTY(disclose_reasons)},
    {"disclose_columns", VFL_IN_HOST, VFL_KEY_FLAG, PARTY(disclose_columns)},
    {"allow_scoring", VFL_IN_HOST, VFL_KEY_FLAG, PARTY(allow_scoring), DEFAULT("true")},
    {"format", VFL_IN_DATA_PARTY, VFL_KEY_WORD, PARTY(table.format), ONE_OF("table", "sparse")},
    {"charset", VFL_IN_DATA_PARTY, VFL_KEY_TEXT, PARTY(table.charset)},
    {"sheet", VFL_IN_DATA_PARTY, VFL_KEY_TEXT, PARTY(table.sheet)},
    {"quotes", VFL_IN_DATA_PARTY, VFL_KEY_ENUM, PARTY(table.quotes),
     ONE_OF("check", "standard", "none")},
    {"row_names", VFL_IN_DATA_PARTY, VFL_KEY_FLAG, PARTY(table.row_names)},
    {"separator", VFL_IN_DATA_PARTY, VFL_KEY_WORD, PARTY(table.separator),
     ONE_OF(",", ";", "|", "tab")},
    {"decimal", VFL_IN_DATA_PARTY, VFL_KEY_WORD, PARTY(table.decimal), ONE_OF(".", ",")},
    {"header_line", VFL_IN_DATA_PARTY, VFL_KEY_COUNT, PARTY(table.header_line), RANGE(1, 1e6)},
    {"missing_values", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.missing_values)},
    {"not_missing", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.not_missing)},
    {"allow_unknown", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.allow_unknown)},
    {"columns", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.columns)},
    {"exclude", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.exclude)},
    {"categorical", VFL_IN_DATA_PARTY, VFL_KEY_NAMES, PARTY(table.categorical)},
    {"missing", VFL_IN_DATA_PARTY, VFL_KEY_ENUM, PARTY(encoding.missing),
     ONE_OF("mean", "refuse", "low_rank")},
    {"imputation_rank", VFL_IN_DATA_PARTY, VFL_KEY_COUNT, PARTY(encoding.imputation_rank),
     RANGE(1, 1000)},
    {"min_level_rows", VFL_IN_DATA_PARTY, VFL_KEY_COUNT, PARTY(encoding.min_level_rows),
     RANGE(0, 1e9)},
    {"winsorise", VFL_IN_DATA_PARTY, VFL_KEY_NUMBER, PARTY(encoding.winsorise), RANGE(0, 0.25)},
    {"base_levels", VFL_IN_DATA_PARTY, VFL_KEY_COLUMN_TEXT, PARTY(encoding.base_levels)},
    {"bins", VFL_IN_DATA_PARTY, VFL_KEY_COLUMN_BINS, PARTY(encoding.bins)},
    {"binning", VFL_IN_DATA_PARTY, VFL_KEY_ENUM, PARTY(encoding.binning),
     ONE_OF("steps", "lines", "woe")},
    {"special_values", VFL_IN_DATA_PARTY, VFL_KEY_COLUMN_NUMBERS, PARTY(encoding.special_values)},
    {"monotone", VFL_IN_DATA_PARTY, VFL_KEY_COLUMN_TEXT, PARTY(encoding.monotone),
     ONE_OF("up", "down", "none", "auto")},
    {"min_bin_share", VFL_IN_DATA_PARTY, VFL_KEY_NUMBER, PARTY(encoding.min_bin_share),
     RANGE(0, 0.5), .unset = -1},
    {"min_iv", VFL_IN_DATA_PARTY, VFL_KEY_NUMBER, PARTY(encoding.min_iv), RANGE(0, 100)},
    {"identity", VFL_IN_PARTY, VFL_KEY_IDENTITY, PARTY(identity)},
    {"identity_file", VFL_IN_PARTY, VFL_KEY_INPUT, PARTY(identity_file)},
    {"address", VFL_IN_PARTY, VFL_KEY_TEXT, PARTY(address)},
    {"listen", VFL_IN_PARTY, VFL_KEY_TEXT, PARTY(listen)},
    {"certificate", VFL_IN_PARTY, VFL_KEY_INPUT, PARTY(certificate)},
    {"certificate_key", VFL_IN_PARTY, VFL_KEY_INPUT, PARTY(certificate_key)},
    {"certificate_authority", VFL_IN_PARTY, VFL_KEY_INPUT, PARTY(certificate_authority)},
    {"certificate_name", VFL_IN_PARTY, VFL_KEY_TEXT, PARTY(certificate_name)},

    {"family", VFL_IN_MODEL, VFL_KEY_ENUM, JOB(model.family),
     ONE_OF("binomial", "gaussian", "poisson", "gamma", "tweedie", "negative_binomial"), AGREED},
    {"power", VFL_IN_MODEL, VFL_KEY_NUMBER, JOB(model.power), DEFAULT("1.5"), RANGE(1, 2),
     AGREED_IF_USED},
    {"theta", VFL_IN_MODEL, VFL_KEY_NUMBER, JOB(model.theta), DEFAULT("1"), RANGE(1e-3, 1e3),
     AGREED_IF_USED},
    {"l2", VFL_IN_MODEL, VFL_KEY_PENALTY, JOB(model.l2), RANGE(0, 1e12), .unset = VFL_L2_DEFAULT,
     AGREED},
    {"l1", VFL_IN_MODEL, VFL_KEY_NUMBER, JOB(model.l1), RANGE(0, 1e12), AGREED},
    {"sigmoid", VFL_IN_MODEL, VFL_KEY_SWITCH, JOB(model.taylor), ONE_OF("exact", "taylor"), AGREED},
    {"class_weight", VFL_IN_MODEL, VFL_KEY_SWITCH, JOB(model.balanced), ONE_OF("none", "balanced"),
     AGREED},
    {"standard_errors", VFL_IN_MODEL, VFL_KEY_FLAG, JOB(model.standard_errors), AGREED},
    {"robust", VFL_IN_MODEL, VFL_KEY_FLAG, JOB(model.robust), AGREED_IF_USED},
    {"max_vif", VFL_IN_MODEL, VFL_KEY_NUMBER, JOB(model.max_vif), RANGE(1.01, 1e6), AGREED_IF_USED},

    {"solver", VFL_IN_TRAIN, VFL_KEY_WORD, JOB(train.solver_name), DEFAULT("lbfgs"),
     ONE_OF("lbfgs", "direct", "sgd", "momentum", "adagrad", "rmsprop", "adam"), AGREED},
    {"max_passes", VFL_IN_TRAIN, VFL_KEY_COUNT, JOB(train.max_passes), DEFAULT("500"),
     RANGE(1, 1e6), AGREED, .given = offsetof(vfl_job, train.passes_given)},
    {"max_score", VFL_IN_TRAIN, VFL_KEY_NUMBER, JOB(train.max_score), DEFAULT("4096"),
     RANGE(1, VFL_MAX_RANGE), AGREED},
    {"batch_size", VFL_IN_TRAIN, VFL_KEY_COUNT, JOB(train.batch_size), DEFAULT("1024"),
     RANGE(1, 1e12), AGREED},
    {"learning_rate", VFL_IN_TRAIN, VFL_KEY_NUMBER, JOB(train.learning_rate), DEFAULT("0.01"),
     RANGE(1e-12, 1e6), AGREED},
    {"seed", VFL_IN_TRAIN, VFL_KEY_COUNT, JOB(train.seed), RANGE(0, 1e15), AGREED},
    {"warm_start", VFL_IN_TRAIN, VFL_KEY_TEXT, JOB(train.warm_start), AGREED},

    {"fraction", VFL_IN_VALIDATION, VFL_KEY_NUMBER, JOB(validation.fraction), RANGE(0, 0.9),
     AGREED},
    {"after", VFL_IN_VALIDATION, VFL_KEY_DATE, JOB(validation.after), AGREED_IF_USED},
    {"folds", VFL_IN_VALIDATION, VFL_KEY_COUNT, JOB(validation.folds), RANGE(2, 20), AGREED},
    {"l2", VFL_IN_VALIDATION, VFL_KEY_NUMBERS, JOB(validation.l2), RANGE(0, 1e12), AGREED},
    {"l1", VFL_IN_VALIDATION, VFL_KEY_NUMBERS, JOB(validation.l1), RANGE(0, 1e12), AGREED},

    {"policy", VFL_IN_PRIVACY, VFL_KEY_SWITCH, JOB(privacy.warn), ONE_OF("refuse", "warn")},
    {"label_epsilon", VFL_IN_PRIVACY, VFL_KEY_NUMBER, JOB(privacy.epsilon), RANGE(1e-3, 100)},
    {"label_delta", VFL_IN_PRIVACY, VFL_KEY_NUMBER, JOB(privacy.delta), DEFAULT("1e-6"),
     RANGE(1e-15, 0.1)},

    {"points", VFL_IN_SCORECARD, VFL_KEY_NUMBER, JOB(scorecard.points), DEFAULT("600"),
     RANGE(-1e6, 1e6)},
    {"odds", VFL_IN_SCORECARD, VFL_KEY_NUMBER, JOB(scorecard.odds), DEFAULT("50"),
     RANGE(1e-6, 1e6)},
    {"pdo", VFL_IN_SCORECARD, VFL_KEY_NUMBER, JOB(scorecard.pdo), DEFAULT("20"), RANGE(1e-3, 1e6),
     AGREED_IF_USED},

    {"token_file", VFL_IN_SERVE, VFL_KEY_INPUT, JOB(token_file)},
    {"certificate", VFL_IN_SERVE, VFL_KEY_INPUT, JOB(http_certificate)},
    {"certificate_key", VFL_IN_SERVE, VFL_KEY_INPUT, JOB(http_key)},
    {"fallback", VFL_IN_SERVE, VFL_KEY_SWITCH, JOB(fallback), ONE_OF("none", "guest_only")},
    {"run", VFL_IN_SERVE, VFL_KEY_TEXT, JOB(served_run)},
    {"decisions", VFL_IN_SERVE, VFL_KEY_TEXT, JOB(decisions)},

    {"key_bits", VFL_IN_CRYPTO, VFL_KEY_BITS, JOB(key_bits), DEFAULT("2048"),
     ONE_OF("1024", "2048", "3072", "4096"), AGREED_FOR_SCORING},
    {"layout", VFL_IN_CRYPTO, VFL_KEY_ENUM, JOB(layout), ONE_OF("auto", "features", "residuals"),
     AGREED},
    {"cipher", VFL_IN_CRYPTO, VFL_KEY_ENUM, JOB(cipher), ONE_OF("paillier", "lattice"),
     AGREED_IF_USED, .scoring = true},
};

const size_t vfl_key_count = VFL_COUNT(vfl_keys);

const vfl_key *vfl_key_find(unsigned in, const char *name)
{
    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++)
        if ((key->in & in) != 0 && strcmp(key->name, name) == 0)
            return key;
    return NULL;
}

const char *vfl_key_path(vfl_arena *arena, const vfl_key *key, unsigned preferred)
{
    const unsigned in = (key->in & preferred) != 0 ? preferred : key->in;

    for (const vfl_key *section = vfl_keys; section->type == VFL_KEY_SECTION; section++)
        if ((section->opens & in) != 0) {
            const char *path =
                vfl_arena_printf(arena, "%s%s.%s", section->name,
                                 section->opens == VFL_IN_HOST ? "[]" : "", key->name);
            return path != NULL ? path : key->name;
        }
    return key->name;
}

/* Edits that turn what was typed into a known name, ignoring case; a swap of neighbours is one. */
static size_t distance(const char *typed, const char *known)
{
    enum {
        LONGEST = 40
    };
    const size_t rows = strnlen(typed, LONGEST), columns = strnlen(known, LONGEST);
    size_t edits[LONGEST + 1][LONGEST + 1];

    for (size_t i = 0; i <= rows; i++)
        for (size_t j = 0; j <= columns; j++) {
            size_t best = i + j;
            if (i > 0 && j > 0) {
                const bool differ = tolower((unsigned char)typed[i - 1]) != known[j - 1];
                best = vfl_min(edits[i - 1][j], edits[i][j - 1]) + 1;
                best = vfl_min(best, edits[i - 1][j - 1] + differ);
            }
            if (i > 1 && j > 1 && typed[i - 1] == known[j - 2] && typed[i - 2] == known[j - 1])
                best = vfl_min(best, edits[i - 2][j - 2] + 1);
            edits[i][j] = best;
        }
    return edits[rows][columns];
}

const char *vfl_key_nearest(vfl_arena *arena, unsigned in, const char *name)
{
    const char *last_dot = strrchr(name, '.');
    const char *typed = last_dot != NULL ? last_dot + 1 : name;
    const vfl_key *nearest = vfl_keys;
    size_t least = SIZE_MAX;

    for (const vfl_key *key = vfl_keys; key < vfl_keys + vfl_key_count; key++) {
        /* A key of another object must be much nearer than one of this object. */
        const size_t edits = distance(typed, key->name);
        const size_t cost = (key->in & in) != 0 ? 2 * edits : 4 * edits + 1;
        if (cost < least) {
            least = cost;
            nearest = key;
        }
    }
    return vfl_key_path(arena, nearest, in);
}
