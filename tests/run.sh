#!/usr/bin/env bash
# Every test: the unit suites and whole jobs on $BUILD, which must be built, then the unit suites
# and a few small jobs again under ASan and UBSan. The last line gives the totals.
set -uo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit 1

export BUILD=${BUILD:-build}
export OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4 PYTHONDONTWRITEBYTECODE=1
sanitized=$BUILD-asan
scratch=$(mktemp -d)
trap 'jobs -pr | xargs -r kill; rm -rf "$scratch"' EXIT
log=$scratch/log
passed=0 failed=0 skipped=0 failures=()

# run TITLE COMMAND...: show the command's output, and keep it in $log.
run() {
    echo "== $1 (at $SECONDS s)"
    timeout --foreground 1800 "${@:2}" 2>&1 | tee "$log"
}

# tally TITLE STATUS PASSED FAILED SKIPPED. A bad status is a failure even if none was counted.
tally() {
    local bad=$(($2 != 0 && $4 == 0 ? 1 : $4))

    ((passed += $3, failed += bad, skipped += $5))
    ((bad == 0)) || failures+=("$1")
}

unit_suites() {
    local program status counts

    for program in "$1"/tests/test_*; do
        run "$program" "$program"
        status=$?
        read -ra counts < <(sed -nE \
            's/^([0-9]+) passed, ([0-9]+) failed, ([0-9]+) skipped$/\1 \2 \3/p' "$log" | tail -n 1)
        ((${#counts[@]} == 3)) || counts=(0 1 0)
        tally "$program" "$status" "${counts[@]}"
    done
}

# The number after some words, on unittest's last lines.
reported() { tail -n 3 "$log" | grep -oP "$1\K[0-9]+" || echo 0; }

# job_tests PATTERN: the files of tests/jobs that match, on $BUILD.
job_tests() {
    local title="tests/jobs/$1 on $BUILD" status bad left_out good

    run "$title" python3 -m unittest discover -v -s tests/jobs -p "$1"
    status=$?
    bad=$(($(reported '\(failures=') + $(reported 'errors=')))
    left_out=$(reported 'skipped=')
    good=$(($(reported '^Ran ') - bad - left_out))
    tally "$title" "$status" $((good > 0 ? good : 0)) "$bad" "$left_out"
}

# small_job COMMAND SET OPTION...: it passes if the sanitizers let it end well.
small_job() {
    run "$sanitized/vfl $*" "$sanitized/vfl" "$1" "configs/$2.json" --set "output=$scratch/$2" \
        --set crypto.key_bits=1024 --set train.max_passes=3 "${@:3}"
    local status=$?
    tally "$sanitized/vfl $*" "$status" $((status == 0)) 0 0
}

sanitized_tests() {
    unset VFL_TEST_NEED_GPU # this build has no GPU module
    export UBSAN_OPTIONS=print_stacktrace=1
    if ! wait "$builder"; then
        cat "$scratch/build"
        tally "building $sanitized" 1 0 1 0
        return
    fi
    unit_suites "$sanitized"
    small_job check credit_data
    small_job fit credit_data

    export ASAN_OPTIONS=detect_leaks=0 # Open MPI leaks, from plug-ins that it has unloaded by then
    small_job train breast --set model.standard_errors=true
    small_job predict breast
    small_job train credit_data --set train.solver=adam --set train.max_passes=1 \
        --set model.sigmoid=taylor --set validation=null --set model.standard_errors=false
    BUILD=$sanitized job_tests test_channels.py
}

# The sanitized build takes what processor time the first tests leave.
nice -n 19 make --no-print-directory -j "$(nproc)" BUILD="$sanitized" NVCC= \
    SANITIZE=address,undefined CFLAGS='-O1 -g1' test-programs >"$scratch/build" 2>&1 &
builder=$!

unit_suites "$BUILD"
job_tests 'test_*.py'
sanitized_tests

echo "== done in $SECONDS s"
for title in "${failures[@]}"; do
    echo "FAILED: $title"
done
echo "$passed passed, $failed failed, $skipped skipped"
((failed == 0))
