#!/usr/bin/env bash
# Every test: the unit suites and whole jobs on $BUILD, which must be built, then the unit suites
# and a few small jobs again under ASan and UBSan. One task runs on each core, and prints when it
# ends. The last line gives the totals.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

export BUILD=${BUILD:-build}
export OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE=1
sanitized=$BUILD-asan
scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; rm -rf "$scratch"' EXIT
touch "$scratch/tally"
export XDG_STATE_HOME=$scratch/state # no test may write to the ledger of whoever runs it

# Each of these runs one task, and sets `counts` to how many passed, failed and were skipped.

unit_suite() {
    timeout --foreground 1800 "$1" >"$log" 2>&1
    status=$?
    read -ra counts < <(sed -nE \
        's/^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$/\1 \2 \3/p' "$log" | tail -n 1)
    ((${#counts[@]} == 3)) || counts=(0 1 0)
}

# The number after some words, on unittest's last lines.
reported() { tail -n 3 "$log" | grep -oP "$1\K[0-9]+" || echo 0; }

job_tests() {
    BUILD=$1 timeout --foreground 1800 \
        python3 -m unittest discover -v -s tests/jobs -p "${2##*/}" >"$log" 2>&1
    status=$?
    counts=(0 $(($(reported '\(failures=') + $(reported 'errors='))) "$(reported 'skipped=')")
    counts[0]=$(($(reported '^Ran ') - counts[1] - counts[2]))
    ((counts[0] > 0)) || counts[0]=0
}

# small_job SET COMMANDS OPTION...: it passes if the sanitizers let each command end well.
small_job() {
    local command

    for command in $2; do
        timeout --foreground 1800 "$sanitized/vfl" "$command" "configs/$1.json" \
            --set "output=$log.out" --set crypto.key_bits=1024 "${@:3}" >>"$log" 2>&1 || status=$?
    done
    counts=($((status == 0)) 0 0)
}

build_sanitized() {
    make --no-print-directory -s -j "$(nproc)" BUILD="$sanitized" NVCC= \
        SANITIZE=address,undefined CFLAGS='-O1 -g1' test-programs >"$log" 2>&1
    status=$?
    ((status != 0)) || : >"$log"
}

# A bad status is a failure even if none was counted.
task() {
    local log=$scratch/$BASHPID status=0 counts=(0 0 0) start=$SECONDS

    "$@"
    ((status == 0 || counts[1] > 0)) || counts[1]=1
    echo "${counts[*]} $*" >>"$scratch/tally"
    echo "== $* ($((SECONDS - start)) s)" | flock "$scratch/tally" cat - "$log"
}

start() {
    while (($(jobs -pr | wc -l) >= $(nproc))); do
        wait -n
    done
    task "$@" &
}

start build_sanitized
for file in tests/jobs/test_*.py; do
    start job_tests "$BUILD" "$file"
done
for program in "$BUILD"/tests/test_*; do
    start unit_suite "$program"
done
wait

unset VFL_TEST_NEED_GPU # this build has no GPU module
export UBSAN_OPTIONS=print_stacktrace=1 VFL_TEST_SMALL=1
for program in "$sanitized"/tests/test_*; do
    start unit_suite "$program"
done
start small_job scorecard 'check fit'
start small_job credit_data 'train predict' --set model.standard_errors=true
start small_job breast train --set protocol=two_party --set model.l2=0.1
start small_job credit_data train --set train.solver=adam --set train.max_passes=1 \
    --set model.sigmoid=taylor --set crypto.layout=residuals --set privacy.policy=warn
# Open MPI leaks, from plug-ins that it has unloaded by then.
ASAN_OPTIONS=detect_leaks=0 start job_tests "$sanitized" test_channels.py
wait

echo "== done in $SECONDS s"
awk '{ passed += $1; failed += $2; skipped += $3 }
     $2 > 0 { $1 = $2 = $3 = ""; print "FAILED:" substr($0, 3) }
     END { print passed " passed, " failed " failed, " skipped " skipped"; exit failed > 0 }' \
    "$scratch/tally"
