#!/bin/sh
# Installs hotloop in a new environment outside the checkout, and runs the core jobs there.
# Usage: check-package.sh WHEEL|SDIST|git+file://CHECKOUT [DEVICE ...]
set -eu
package=$1
shift
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
"${PYTHON:-python3}" -m venv "$folder/venv"
"$folder/venv/bin/pip" install --quiet "$package"
cp "$(dirname "$0")/core_jobs.py" "$folder"
cd "$folder"
env -u PYTHONPATH venv/bin/python core_jobs.py "$@"
