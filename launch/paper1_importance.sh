#!/usr/bin/env bash
# Paper 1's tables:  launch/paper1_importance.sh [SET...] [TABLE...] [--config.KEY=VALUE...]
# Stage 1 needs CASIA-WebFace, and is trained once for all of them.
sets=(ckplus oulu raf) tables=(accuracy transfer strength)
source "$(dirname "$0")/common.sh"

# Tables 1 to 3.
if wanted accuracy; then
  for set in "${chosen[@]}"; do
    row "${set}_si" importance.strength=0
    row "${set}_si"
    table "accuracy-$set"
  done
fi

if wanted transfer && among oulu "${chosen[@]}" && among ckplus "${chosen[@]}"; then
  # Of the user's keys, only those that say how any posed set is read apply to CK+ too.
  reading=()
  for flag in "${flags[@]}"; do
    [[ ! $flag =~ ^--config\.data\.(faces|detector|align|frames|skip_unreadable) ]] || reading+=("$flag")
  done
  # transfer NAME KEY=VALUE...
  transfer() {
    row oulu_si data.folds=0 data.test=0 "${@:2}"
    keep "transfer-$1" fer-jax evaluate --model "${places[0]}" "$data/ckplus" "${reading[@]}" \
      --output "${places[0]}-on-ckplus"
    places=()
  }
  transfer plain importance.strength=0
  transfer penalty
fi

# Figure 6. A sweep holds out validation data, so that the test split does not choose the strength.
if wanted strength && among raf "${chosen[@]}"; then
  keep strength-raf fer-jax sweep --config=raf_si --grid importance.strength=0,0.0001,0.001,0.01,0.1,1 "${flags[@]}"
fi
