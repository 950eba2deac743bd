#!/usr/bin/env bash
# Paper 5's tables:  launch/paper5_involution.sh [SET...] [TABLE...] [--config.KEY=VALUE...]
sets=(ckplus fer2013 raf) tables=(accuracy ablation)
source "$(dirname "$0")/common.sh"

# variant CBAM NORM DENSE INVOLUTION
variant() {
  if [[ $* == "$best" ]]; then
    row "${set}_involution"
  else
    row "${set}_involution" "model.cbam=$1" "model.norm=$2" "model.dense=$3" "model.involution=$4"
  fi
}

for set in "${chosen[@]}"; do
  case $set in
    ckplus) best="True ign True False" ;;
    fer2013) best="True bfn True False" ;;
    raf) best="True ign True True" ;;
  esac

  # Tables 1 and 2: VGG19, and the paper's best network for the set.
  if wanted accuracy; then
    variant False batch False False
    row "${set}_involution"
    table "accuracy-$set"
  fi

  # Table 3.
  if wanted ablation; then
    variant False batch False False
    variant False batch False True
    for dense in False True; do
      for norm in batch bfn ign; do variant True $norm $dense False; done
    done
    for norm in bfn ign; do variant True $norm True True; done
    table "ablation-$set"
  fi
done
