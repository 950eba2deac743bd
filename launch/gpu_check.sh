#!/usr/bin/env bash
# The GPU tests, then the benchmarks, within ten minutes:  launch/gpu_check.sh [OUTPUT_FOLDER]
# Needs the cuda, dev and peers extras. A benchmark that runs out of time keeps the rows that it has printed.
set -uo pipefail
cd "$(dirname "$0")/.."
output=${1:-runs/gpu_check}
mkdir -p "$output"
export JAX_PLATFORMS=cuda,cpu
status=0

within() {
  timeout "$1" "${@:3}" 2>&1 | tee "$output/$2" || { echo "$2: failed, or ran past $1 s" >&2; status=1; }
}
within 180 tests.txt python -m pytest -q -n 4 tests/test_{importance,losses,layers,augment,step}.py \
  tests/test_cli.py::test_the_demo_reaches_90_percent_on_unseen_people
within $((595 - SECONDS)) train.md python -m benchmarks.train mobilefacenet vgg19 stage1 --precisions bfloat16
exit $status
