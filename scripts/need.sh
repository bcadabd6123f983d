#!/bin/sh
# Installs the system packages that a make target needs and this machine lacks.
# Usage: need.sh [--list] PURPOSE. With --list it only names them, and fails if there are any.
# Every purpose includes `build`, so that one who cannot install gets the whole list at once.
set -eu

has() { command -v "$1" >/dev/null; }
has_library() { has pkg-config && pkg-config --exists "$1"; }
has_header() { has cc && echo "#include <$1>" | cc -E - >/dev/null 2>&1; }
has_libfuzzer() {
    has clang && echo 'int LLVMFuzzerTestOneInput(void) { return 0; }' |
        clang -x c -fsanitize=fuzzer -o /dev/null - 2>/dev/null
}
has_onednn() { has micromamba || has_header dnnl.h; } # micromamba fetches a newer one
has_module() { has python3 && python3 -c "import $1" 2>/dev/null; }
has_python_headers() {
    has python3 &&
        test -e "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h"
}

# Purposes, the Debian package, and how to tell on any system that it is there.
needs() {
    cat <<'TABLE'
build           gcc                     has cc
build           libc6-dev               has_header stdio.h
build           cmake                   has cmake
build           pkg-config              has pkg-config
build           libjansson-dev          has_library jansson
build           libsodium-dev           has_library libsodium
test,emulated   libcmocka-dev           has_library cmocka
gpu             libcmocka-dev           has_library cmocka
test            g++                     has c++
test            iproute2                has ip
test            util-linux              has unshare
test,lint,bench python3-venv            has_module ensurepip
test,lint,bench python3-dev             has_python_headers
test,bench      openmpi-bin             has mpirun.openmpi
test,bench      mpich                   has mpirun.mpich
test,bench      ucx-utils               has ucx_perftest
test            libucx-dev              has_header ucp/api/ucp.h
bench           libopenmpi-dev          has_library ompi-c
bench,lint      libmpich-dev            has_library mpich
bench           libdnnl-dev             has_onednn
bench           python3                 has python3
lint            git                     has git
lint            clang-format            has clang-format
lint            clang-tidy              has clang-tidy
lint,emulated   gcc-aarch64-linux-gnu   has aarch64-linux-gnu-gcc
lint,emulated   libc6-dev-arm64-cross   test -e /usr/aarch64-linux-gnu/include/stdio.h
emulated        qemu-user               has qemu-aarch64
fuzz,threads    clang                   has clang
fuzz,threads    libclang-rt-dev         has_libfuzzer
TABLE
}

missing() {
    needs | while read -r purposes package probe; do
        case ",$purposes," in ,build, | *",$1,"*) $probe || printf ' %s' "$package" ;; esac
    done
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

may_install=true
if [ "$1" = --list ]; then
    may_install=false
    shift
fi
has apt-get && { [ "$(id -u)" = 0 ] || has sudo; } || may_install=false

PATH=$PATH:/usr/sbin:/sbin
packages=$(missing "$1")
[ -n "$packages" ] || exit 0

if $may_install; then
    echo "Installing what is missing for $1, with apt-get:$packages"
    # shellcheck disable=SC2086 # one word per package
    as_root apt-get update -qq &&
        as_root env DEBIAN_FRONTEND=noninteractive \
            apt-get install -qq --no-install-recommends $packages >/dev/null && exit
fi

echo "Packages are missing for $1. Have root install them, and run this again:" >&2
has apt-get || echo "(These are Debian's names; use your system's equivalents.)" >&2
echo "    apt-get install$packages" >&2
exit 1
