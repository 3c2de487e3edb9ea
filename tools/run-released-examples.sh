#!/bin/sh
# Runs the examples of a released commit against the hotloop that PYTHON imports: its examples/
# and the code blocks of its manual. That commit's own tests run them and check what they print.
# Usage: run-released-examples.sh [PYTEST_OPTION ...]
set -eu
release=fda3f3f
cd "$(dirname "$0")/.."
python=${PYTHON:-$PWD/.venv/bin/python}
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
git archive --output "$folder/release.tar" $release README.md docs examples pyproject.toml tests/python
cd "$folder"
tar -xf release.tar

docs=tests/python/test_docs.py
torch=tests/python/test_torch.py
# The table with a gap is still refused, but the message now goes on to suggest --ignore.
reworded="$docs::test_a_session_prints_what_the_page_shows[docs/tables.md:74]"
"$python" -m pytest "$@" --deselect "$reworded" tests/python/test_examples.py \
  $docs::test_python_gives_what_the_page_says \
  $docs::test_c_and_cpp_compile_and_print_what_the_page_says \
  $docs::test_commands_make_their_files_and_the_pictures_shown \
  $docs::test_a_session_prints_what_the_page_shows \
  $torch::test_the_manual_s_example_trains_its_filter \
  $torch::test_the_digits_example_improves_its_held_out_accuracy
