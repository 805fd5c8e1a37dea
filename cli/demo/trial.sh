#!/bin/sh
# One trial of the demo's sweep. It fits y = 3x + 2 at the rate $LR, and goes on from its checkpoint if it finds one.
set -eu
cd "$MERV_OUTPUT_DIR"
epoch=0 weight=0 bias=0
if [ -e checkpoint ]; then
  read -r epoch weight bias <checkpoint
  echo "going on from the checkpoint of epoch $epoch"
fi

while [ "$epoch" -lt 200 ]; do
  awk -v rate="$LR" -v epoch="$epoch" -v w="$weight" -v b="$bias" 'BEGIN {
    srand(1)
    for (i = 1; i <= 500; i++) { x[i] = 2 * rand() - 1; y[i] = 3 * x[i] + 2 + (rand() - 0.5) / 5 }
    for (round = 1; round <= 50; round++) {
      loss = dw = db = 0
      for (i = 1; i <= 500; i++) { e = w * x[i] + b - y[i]; loss += e * e / 500; dw += e * x[i] / 250; db += e / 250 }
      w -= rate * dw; b -= rate * db; epoch++
    }
    printf "epoch %3d  loss %.4f\n", epoch, loss
    printf "{\"epoch\": %d, \"loss\": %.4f}\n", epoch, loss >> "metrics.jsonl"
    printf "%d %.17g %.17g\n", epoch, w, b > "checkpoint.new"
  }'
  mv checkpoint.new checkpoint
  read -r epoch weight bias <checkpoint
  # This stands for hours of training, so that there is a middle in which to lose the machine.
  if [ "$MERV_TRIAL $MERV_ATTEMPT $epoch" = '0 1 100' ]; then sleep 600; fi
done
