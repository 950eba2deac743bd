#!/usr/bin/env bash
# Paper 3's tables:  launch/paper3_graph.sh [SET...] [TABLE...] [--config.KEY=VALUE...]
sets=(ckplus fer2013) tables=(graph networks)
source "$(dirname "$0")/common.sh"

for set in "${chosen[@]}"; do
  config=${set}_graph

  # Our ablation. The second row's report has the figures by class of tables 1 to 4.
  if wanted graph; then
    row "$config" loss.graph_every=0
    row "$config"
    table "graph-$set"
  fi

  # Tables 5 and 6.
  if wanted networks; then
    row "$config"
    row "$config" model.head=linear model.backbone=alexnet input.size=64
    for backbone in googlenet vgg11 resnet18; do row "$config" model.head=linear model.backbone=$backbone; done
    table "networks-$set"
  fi
done
