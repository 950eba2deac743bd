#!/usr/bin/env bash
# Paper 4's tables:  launch/paper4_branch.sh [SET...] [TABLE...] [--config.KEY=VALUE...]
# The small sets start from FER2013, so they need it too.
sets=(fer2013 ckplus jaffe mmew) tables=(ablation backbones)
source "$(dirname "$0")/common.sh"

for set in "${chosen[@]}"; do
  config=${set}_branch

  # Table 6.
  if wanted ablation; then
    for branch in none dcwa alone mapping concat; do row "$config" model.branch=$branch; done
    row "$config"
    table "ablation-$set"
  fi

  # Table 5, a backbone at a time. The paper trains VGG16 at batch 32; at the paper's rate, its ReLUs die.
  if wanted backbones; then
    for backbone in resnet50 inception_v3 vgg16; do
      keys=()
      [[ $backbone == resnet50 ]] || keys+=("model.backbone=$backbone")
      [[ $backbone != vgg16 ]] || keys+=({train,pretrain}.batch_size=32 {,pretrain.}optimizer.rate=0.0001)
      row "$config" "${keys[@]}" model.branch=none
      row "$config" "${keys[@]}"
      table "$backbone-$set"
    done
  fi
done
