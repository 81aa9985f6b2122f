#!/bin/sh
# Writes the stack's random passwords to .env beside this script, or to the file given. It never overwrites them.
set -eu
file=${1:-$(dirname "$0")/.env}
[ ! -e "$file" ] || { echo "$file is there already"; exit 0; }
umask 077
for name in POSTGRES_PASSWORD S3_ACCESS_KEY S3_SECRET_KEY; do
    echo "$name=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')"
done >"$file"
echo "Wrote $file"
