#include "core/dense/blas.h"
#include "core/paillier/key.h"
#include "fl/cli/commands.h"
#include "fl/cli/process.h"
#include "fl/predict/predict.h"
#include "fl/predict/serve.h"
#include "fl/run/match.h"
#include "fl/run/pooled.h"
#include "fl/run/train.h"
#include "fl/standing/command.h"

#include <stdio.h>
#include <string.h>

static const struct {
    const char *name, *usage, *purpose;
    int (*run)(vfl_names arguments);
    bool uses_blas;
} commands[] = {
    {"train", "JOB.json [--set KEY=VALUE]... [--resume] [--party NAME]",
     "fit the model under encryption", vfl_command_train, true},
    {"predict", "JOB.json [--set KEY=VALUE]... [--party NAME]",
     "score the job's files with its saved models", vfl_command_predict, true},
    {"serve", "JOB.json [--set KEY=VALUE]... [--party NAME] [--http ADDRESS:PORT]",
     "score one applicant at a time, over HTTP", vfl_command_serve, true},
    {"host", "POLICY.json", "stand ready for the guests that a policy names, until SIGTERM",
     vfl_command_host, false},
    {"match", "JOB.json [--count] [--set KEY=VALUE]... [--party NAME]",
     "find the rows that the parties share, or with --count only how many", vfl_command_match,
     true},
    {"check", "JOB.json [--set KEY=VALUE]... [--party NAME]",
     "show how the data files are read, and whether training would be refused", vfl_command_check,
     true},
    {"fit", "JOB.json [--set KEY=VALUE]...", "fit in plaintext, holding all the files",
     vfl_command_fit, true},
    {"experiment", "FILE.json", "run a grid of jobs, and compare them", vfl_command_experiment,
     false},
    {"benchmark",
     "[NAME|JOB.json]... [--link SPEED,DELAY] [--data FOLDER] [--rows N]\n"
     "                [--repeats N] [--set KEY=VALUE]... [--program FILE]... [--folder FOLDER]",
     "time whole jobs as between companies, and check their models", vfl_command_benchmark, false},
    {"bench", "[--device NAME] [--key-bits BITS] [--json FILE]", "time every back end present",
     vfl_command_bench, false},
    {"identity", "FILE", "make a party's long-term key, or show its public half",
     vfl_command_identity, false},
    {"paillier",
     "keygen KEY.json [--key-bits BITS]\n"
     "  vfl paillier encrypt|decrypt KEY.json A [--device NAME]\n"
     "  vfl paillier add|multiply KEY.json A B [--device NAME]",
     "python-paillier's formats; A and B are numbers, files of one item a line, or -",
     vfl_command_paillier, false},
};

static void help(FILE *stream)
{
    fputs("vfl: vertical federated regression on Paillier-encrypted gradients\n\n", stream);
    for (size_t i = 0; i < VFL_COUNT(commands); i++)
        fprintf(stream, "  vfl %s %s\n      %s\n", commands[i].name, commands[i].usage,
                commands[i].purpose);
    fputs("  vfl --help | --version\n\n"
          "--set overrides a job key, as in --set model.l2=0.1 --set hosts.0.data=partner.csv\n"
          "--party runs one party, which meets the others over TLS; without it, all run here.\n"
          "Under mpirun, rank 0 is the arbiter, rank 1 the guest, and the hosts follow.\n"
          "Exit status: 0 done, 2 bad job or data, 3 not converged, 1 any other failure.\n",
          stream);
}

static int run(int argc, char **argv)
{
    vfl_error err;

    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0 || strcmp(argv[i], "-h") == 0) {
            help(stdout);
            return 0;
        }
        if (strcmp(argv[i], "--version") == 0) {
            puts("vfl " VFL_VERSION);
            return 0;
        }
    }
    if (argc < 2) {
        help(stderr);
        return 2;
    }
    for (size_t i = 0; i < VFL_COUNT(commands); i++) {
        if (strcmp(argv[1], commands[i].name) != 0)
            continue;
        vfl_status status = vfl_crypto_start(&err);
        if (status == VFL_OK && commands[i].uses_blas)
            status = vfl_blas_reserve(&err);
        if (status != VFL_OK)
            return vfl_exit_status(status, "vfl", &err);
        return commands[i].run((vfl_names){(size_t)argc - 2, (const char **)argv + 2});
    }
    fprintf(stderr, "vfl: error: unknown command \"%s\"; see vfl --help\n", argv[1]);
    return 2;
}

int main(int argc, char **argv)
{
    vfl_process_fit_cpu_quota(argv);
    vfl_process_start();
    return vfl_process_end(run(argc, argv));
}
