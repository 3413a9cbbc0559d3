#include "fl/job/arguments.h"

#include <getopt.h>
#include <pthread.h>

static vfl_status take_job(vfl_job_arguments *out, const char *word, vfl_error *err)
{
    if (out->job != NULL)
        return vfl_fail(err, VFL_EINPUT,
                        "unexpected argument \"%s\": give one job file, and --set before each "
                        "KEY=VALUE",
                        word);
    out->job = word;
    return VFL_OK;
}

static vfl_status parse(vfl_job_arguments *out, int argc, char **argv, vfl_error *err)
{
    static const struct option options[] = {{"set", required_argument, NULL, 's'},
                                            {"party", required_argument, NULL, 'p'},
                                            {"http", required_argument, NULL, 'h'},
                                            {"resume", no_argument, NULL, 'r'},
                                            {0}};

    optind = 0; /* which makes getopt start afresh */
    for (int at = 1, found; (found = getopt_long(argc, argv, "-:", options, NULL)) != -1;
         at = optind) {
        if (found == 1)
            VFL_TRY(take_job(out, optarg, err));
        else if (found == 's')
            out->settings.items[out->settings.count++] = optarg;
        else if (found == 'p' && out->party == NULL)
            out->party = optarg;
        else if (found == 'h')
            out->http = optarg;
        else if (found == ':' && optopt == 'h')
            return vfl_fail(err, VFL_EINPUT, "--http needs ADDRESS:PORT");
        else if (found == 'r')
            out->resume = true;
        else if (found == ':' && optopt == 's')
            return vfl_fail(err, VFL_EINPUT, "--set needs KEY=VALUE");
        else if (found == ':' || found == 'p')
            return vfl_fail(err, VFL_EINPUT, "--party takes one name");
        else
            return vfl_fail(err, VFL_EINPUT, "unknown option \"%s\"; see vfl --help", argv[at]);
    }
    for (int at = optind; at < argc; at++) /* after "--" */
        VFL_TRY(take_job(out, argv[at], err));
    return out->job != NULL ? VFL_OK : vfl_fail(err, VFL_EINPUT, "give a job file; see vfl --help");
}

vfl_status vfl_job_arguments_parse(vfl_job_arguments *out, vfl_arena *arena, vfl_names words,
                                   vfl_error *err)
{
    static pthread_mutex_t getopt_lock = PTHREAD_MUTEX_INITIALIZER;
    const char **argv = VFL_NEW(arena, const char *, words.count + 2);

    *out = (vfl_job_arguments){.settings.items = VFL_NEW(arena, const char *, words.count)};
    VFL_TRY(vfl_arena_check(arena, err));
    argv[0] = "vfl";
    for (size_t i = 0; i < words.count; i++)
        argv[i + 1] = words.items[i];
    pthread_mutex_lock(&getopt_lock);
    const vfl_status status = parse(out, (int)words.count + 1, (char **)argv, err);
    pthread_mutex_unlock(&getopt_lock);
    return status;
}
