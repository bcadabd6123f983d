#!/bin/sh
# Lists the project's files that match the given patterns, committed or not.
set -eu
git ls-files --cached --others --exclude-standard -- "$@" | while read -r path; do
    if [ -e "$path" ]; then echo "$path"; fi
done
