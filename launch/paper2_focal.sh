#!/usr/bin/env bash
# Paper 2's tables:  launch/paper2_focal.sh [SET...] [TABLE...] [--config.KEY=VALUE...]
# A file such as data/weights/squeezenet.pth takes the place of a download. The hub has no SqueezeNet or ShuffleNet.
sets=(ckplus jaffe fer2013) tables=(losses threshold backbones)
source "$(dirname "$0")/common.sh"

# pretrained BACKBONE HUB_NAME KEY=VALUE...
pretrained() {
  local weights=$2 file
  for file in "$data/weights/$1".{pth,safetensors}; do [[ ! -e $file ]] || weights=$file; done
  if [[ $weights ]]; then
    row "$config" "model.backbone=$1" "model.weights=$weights" "${@:3}"
  else
    echo "Left out, since there is no $data/weights/$1.pth" >&2
  fi
}

for set in "${chosen[@]}"; do
  config=${set}_focal

  # Table 3. The last row is plain VGG16.
  if wanted losses; then
    row "$config" loss.name=cross_entropy
    row "$config" loss.name=focal
    row "$config"
    row "$config" loss.name=cross_entropy model.neck=mlp model.last_pool=True
    table "losses-$set"
  fi

  # Table 4.
  if wanted threshold; then
    row "$config"
    for c in 0.5 0.6 0.7 0.9; do row "$config" loss.threshold=$c; done
    table "threshold-$set"
  fi

  # Table 2.
  if wanted backbones; then
    row "$config"
    pretrained resnet50 timm/resnet50.a1_in1k
    pretrained inception_v3 timm/inception_v3.tv_in1k input.size=75
    pretrained mobilenet timm/mobilenetv1_100.ra4_e3600_r224_in1k
    pretrained xception timm/legacy_xception.tf_in1k
    pretrained squeezenet ""
    pretrained shufflenet ""
    table "backbones-$set"
  fi
done
