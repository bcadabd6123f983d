#!/bin/sh
# Copies from this machine what `make test-gpu` needs beyond CMake and a C compiler, into a folder
# that can be moved to a machine with no network. Usage: pack.sh FOLDER
set -eu
mkdir -p "$1/bin" "$1/include" "$1/lib/pkgconfig"
folder=$(cd "$1" && pwd)

# Takes a package's name for pkg-config, its library, and its headers.
pack_library() {
    package=$1 library=$2
    shift 2
    for header; do
        # shellcheck disable=SC2046 # one word per flag
        found=$(printf '#include <%s>\n' "$header" |
            cc $(pkg-config --cflags "$package") -M -MG -x c - | grep -o "/[^ ]*/$header" | head -1)
        cp -RL "$found" "$folder/include"
        [ ! -d "${found%.h}" ] || cp -RL "${found%.h}" "$folder/include"
    done
    file=$(pkg-config --variable=libdir "$package")/lib$library.so
    [ -e "$file" ] || file=$(cc -print-file-name="lib$library.so")
    for name in "$file"*; do cp -L "$name" "$folder/lib"; done
    cat >"$folder/lib/pkgconfig/$package.pc" <<PC
Name: $package
Description: A copy for machines with no network
Version: $(pkg-config --modversion "$package")
Cflags: -I\${pcfiledir}/../../include
Libs: -L\${pcfiledir}/.. -l$library
PC
}

# With the libraries that it needs, other than the C library's own.
pack_program() {
    cp -L "$(command -v "$1")" "$folder/bin/$1"
    ldd "$folder/bin/$1" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|pthread|rt)\.so/ { print $3 }' |
        while read -r file; do cp -L "$file" "$folder/lib"; done
}

pack_library libsodium sodium sodium.h
pack_library jansson jansson jansson.h jansson_config.h
pack_library cmocka cmocka cmocka.h
pack_program pkg-config
pack_program make

echo "Packed $(du -sh "$folder" | cut -f1) into $folder, for $(uname -m) with $(getconf GNU_LIBC_VERSION) or later."
