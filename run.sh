#!/usr/bin/env bash
# Install what is missing, build, and run.
#
#   ./run.sh                        train configs/credit_data.json
#   ./run.sh test                   run every test
#   ./run.sh train JOB.json         likewise predict, and any other command of vfl
#   ./run.sh build                  only build
#   ./run.sh --no-install ...       name the missing system packages, and install none
#
# Make's variables pass through the environment: NVCC= ./run.sh builds without CUDA.
set -euo pipefail

root=$(dirname "$(realpath "${BASH_SOURCE[0]}")")
BUILD=${BUILD:-build}
[[ $BUILD == /* ]] && build=$BUILD || build=$root/$BUILD
missing=()
may_install=true
if [[ ${1:-} == --no-install ]]; then
    may_install=false
    shift
fi
nvcc=${NVCC-$(command -v nvcc || command -v /usr/local/cuda/bin/nvcc || true)}

say() { echo "run.sh: $*" >&2; }

# need PACKAGE COMMAND...: the package is missing unless the command succeeds.
need() { "${@:2}" &>/dev/null || missing+=("$1"); }

has_header() { "${CC:-cc}" -E -x c - <<<"#include <$1>"; }

has_library() { [[ $("${CC:-cc}" -print-file-name="$1") == /* ]]; }

find_missing() {
    need make command -v make
    need gcc command -v "${CC:-cc}"
    need libc6-dev has_header stdio.h
    need pkg-config command -v pkg-config
    need libgmp-dev pkg-config --exists gmp
    need libsodium-dev pkg-config --exists libsodium
    need libssl-dev pkg-config --exists libcrypto
    need libcjson-dev pkg-config --exists libcjson
    need libopenblas-dev pkg-config --exists openblas
    need liblapacke-dev pkg-config --exists lapacke
    need zlib1g-dev pkg-config --exists zlib
    need libarchive-dev pkg-config --exists libarchive
    need libcsv-dev has_header csv.h
    need libunistring-dev has_header uninorm.h
    need libmicrohttpd-dev pkg-config --exists libmicrohttpd
    need libgnutls28-dev pkg-config --exists gnutls
    need libsqlite3-dev pkg-config --exists sqlite3
    need libopenmpi-dev pkg-config --exists ompi-c
    if $may_install || [[ $1 == test ]]; then # building needs none of these
        need libphonenumber8 has_library libphonenumber.so.8 # for phone keys of "match"
        need openmpi-bin command -v mpirun
        need openssh-client command -v ssh # mpirun wants it even for one machine
    fi
    if [[ -n $nvcc ]]; then
        need g++ command -v g++
    fi
    if [[ $1 == test || $1 == experiment || $1 == benchmark ]]; then
        need python3 python3 -c 'import json, unittest'
    fi
    if [[ $1 == test ]]; then
        need check pkg-config --exists check
        need iproute2 command -v ip
        need curl command -v curl
        need git command -v git
        need python3-pip python3 -c 'import pip'
        if command -v dpkg >/dev/null; then
            need dpkg-dev command -v dpkg-shlibdeps
        fi
    fi
}

install_missing() {
    local as_root=()

    if ! $may_install || ! command -v apt-get >/dev/null; then
        say "install what Debian calls these packages, and try again: ${missing[*]}"
        exit 1
    fi
    if ((EUID != 0)); then
        if ! command -v sudo >/dev/null; then
            say "there is no sudo, so have root run this first: apt-get install ${missing[*]}"
            exit 1
        fi
        as_root=(sudo)
    fi
    say "installing with ${as_root[*]:+sudo }apt-get: ${missing[*]}"
    # One broken source fails the update, though the others may have all that we need.
    "${as_root[@]}" apt-get update -qq >&2 || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 </dev/null
}

# older VERSION MINIMUM: whether the version is known, and is below the minimum.
older() { [[ -n $1 ]] && ! printf '%s\n' "$2" "$1" | sort --version-sort --check=quiet; }

version_of() { pkg-config --modversion "$1" 2>/dev/null; }

# Each line is a name, the oldest version that has all that vfl uses, and the version here.
check_versions() {
    local name minimum found status=0

    while read -r name minimum found; do
        older "$found" "$minimum" || continue
        say "vfl needs $name $minimum or later, and this system has $found"
        status=1
    done <<END
glibc 2.32 $(getconf GNU_LIBC_VERSION 2>/dev/null | cut -d ' ' -f 2)
make 4.2 $(make --version 2>/dev/null | sed -n 's/^GNU Make //p')
OpenSSL 3.0 $(version_of libcrypto)
libmicrohttpd 0.9.74 $(version_of libmicrohttpd)
SQLite 3.24 $(version_of sqlite3)
libsodium 1.0.18 $(version_of libsodium)
cJSON 1.7.13 $(version_of libcjson)
GMP 6.2 $(version_of gmp)
END
    return "$status"
}

# An old driver stops nothing, since vfl then runs on the CPU.
check_driver() {
    local -A minimum=([12]=525 [13]=580) # by CUDA's major version
    local cuda driver

    [[ -n $nvcc ]] || return 0
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader --id=0 2>/dev/null) || return 0
    cuda=$("$nvcc" --version | sed -n 's/.*release \([0-9]*\).*/\1/p') || return 0
    if older "$driver" "${minimum[${cuda:-0}]:-0}"; then
        say "CUDA $cuda needs NVIDIA's driver ${minimum[$cuda]} or later, and this system has $driver, so vfl cannot use the GPU"
    fi
}

# install_python PACKAGE FILE: unless the package is there, install what the file lists.
install_python() {
    [[ -d $build/python/$1 ]] && return
    say "installing $1 with pip, in $build/python"
    PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --retries 1 --target "$build/python" \
        -r "$root/tests/$2" >&2 || say "pip failed, so the tests that need $1 will not pass"
}

build() { make -C "$root" --no-print-directory -j "$(nproc)" BUILD="$BUILD" "$1" >&2; }

(($# > 0)) || set -- train "$root/configs/credit_data.json"
check_versions # first, so that nothing is installed on a system that is too old
find_missing "$1"
if ((${#missing[@]} > 0)); then
    install_missing
    check_versions
fi
check_driver

case $1 in
test)
    install_python phe requirements.txt
    install_python pandas requirements-frames.txt
    install_python pyreadstat requirements-formats.txt
    build test-programs
    BUILD=$BUILD exec "$root/tests/run.sh"
    ;;
build)
    build all
    ;;
*)
    build all
    exec "$build/vfl" "$@"
    ;;
esac
