"""Trains a tiny language model as a researcher's script would, and reports a hash of its weights."""

import hashlib
import json
import os
import time

import torch
from transformers import GPT2Config, GPT2LMHeadModel, Trainer, TrainerCallback, TrainingArguments, set_seed
from transformers.trainer_utils import get_last_checkpoint

OUTPUT = os.environ["MERV_OUTPUT_DIR"]
SECONDS_PER_STEP = float(os.environ["SECONDS_PER_STEP"])


class ReportProgress(TrainerCallback):
    def on_train_begin(self, args, state, control, **kwargs):
        print(f"beginning at step {state.global_step}", flush=True)

    def on_step_end(self, args, state, control, **kwargs):
        with open("step", "w") as file:
            file.write(str(state.global_step))
        with open(f"{OUTPUT}/metrics.jsonl", "a") as file:
            file.write(json.dumps({"step": state.global_step}) + "\n")
        time.sleep(SECONDS_PER_STEP)


torch.set_num_threads(1)
set_seed(0)
model = GPT2LMHeadModel(GPT2Config(vocab_size=64, n_positions=16, n_embd=32, n_layer=2, n_head=2))
examples = [{"input_ids": tokens, "labels": tokens} for tokens in torch.randint(64, (200, 16))]
arguments = TrainingArguments(
    OUTPUT,
    max_steps=400,
    per_device_train_batch_size=4,
    learning_rate=1e-3,
    save_steps=20,
    save_total_limit=2,
    use_cpu=True,
    report_to=[],
    disable_tqdm=True,
)
trainer = Trainer(model, arguments, train_dataset=examples, callbacks=[ReportProgress()])
trainer.train(resume_from_checkpoint=get_last_checkpoint(OUTPUT))

weights = b"".join(tensor.numpy().tobytes() for tensor in model.state_dict().values())
with open(f"{OUTPUT}/metrics.json", "w") as file:
    json.dump({"weights": hashlib.sha256(weights).hexdigest()}, file)
