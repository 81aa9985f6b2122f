"""The paper's RNN and LSTM baselines, given every help that their form can take."""

from copy import deepcopy
from dataclasses import replace

import torch
from torch import Tensor, nn
from torch.nn import functional

from worldtrace.model.config import TrainingConfig
from worldtrace.model.stepper import Runtime, Stepper
from worldtrace.model.visits.batches import Batch
from worldtrace.model.visits.config import PRESETS, Preset
from worldtrace.model.visits.days import Days
from worldtrace.model.visits.heads import Guess, Vocabulary, VocabularyHead, masked_place_loss
from worldtrace.model.visits.history import History
from worldtrace.model.visits.inference import VisitModel
from worldtrace.model.visits.network import Tokenizer
from worldtrace.model.visits.questions import Questions
from worldtrace.model.visits.training import sized_training, training_stream

CELLS = {"rnn": nn.RNN, "lstm": nn.LSTM}
_PRESET = Preset(
    replace(PRESETS["paper"].network, dropout=0.15, space_scales=16, space_width=64),
    TrainingConfig(steps=1500, batch_size=768, learning_rate=1e-2, weight_decay=0.1, muon=False, validate_every=200),
    epochs=50,
)
_PATIENCE = 3


class Recurrent(nn.Module):
    """Reads the day in both directions. It has BERT4Traj's tokens, and a vector for each person and place."""

    calibration: Tensor

    def __init__(self, cell: str, vocabulary: Vocabulary, n_people: int) -> None:
        super().__init__()
        self.config, width = _PRESET.network, _PRESET.network.width
        self.tokenizer, self.head = Tokenizer(self.config, is_paper=False), VocabularyHead(vocabulary, width, 1.0)
        self.people = nn.Embedding.from_pretrained(0.05 * torch.randn(n_people, width), freeze=False)
        self.directions = nn.ModuleList(CELLS[cell](width, width) for _ in range(2))
        self.merge, self.dropout = nn.Linear(2 * width, width), nn.Dropout(self.config.dropout)
        self.register_buffer("calibration", torch.tensor([1.0, 0.0]))

    def forward(self, batch: Batch) -> Guess:
        context, seen, asked = self.tokenizer(batch)
        words, person = self.head.words[batch.seen_place], self.people(batch.person)
        seen = seen + functional.embedding(words.clamp(min=0), self.head.vectors) * (words >= 0)[:, None]
        day, minute = torch.cat([batch.seen_day, batch.asked_day]), torch.cat([batch.seen_minute, batch.asked_minute])
        tokens = self.dropout(torch.cat([seen, asked]) + (context.mean(1) + person)[day])

        # Each direction is padded at its end: on a CPU that is several times quicker than packed sequences.
        lengths, states = day.bincount(), []
        step = (day * 1440 + minute).argsort().argsort() - (lengths.cumsum(0) - lengths)[day]
        for direction, own_step in zip(self.directions, (step, lengths[day] - 1 - step), strict=True):
            cell = own_step * len(lengths) + day
            padded = tokens.new_zeros(int(lengths.max()) * len(lengths), tokens.shape[1]).index_copy_(0, cell, tokens)
            outputs = direction(padded.unflatten(0, (-1, len(lengths))))[0]
            states.append(outputs.flatten(0, 1).index_select(0, cell[len(seen) :]))
        return self.head(self.merge(self.dropout(torch.cat(states, 1))) + person[batch.asked_day], batch)


def trained_recurrent(cell: str, days: Days, history: History, validation: Questions, device: str | None) -> VisitModel:
    """Trained on `history`, up to the step at which it is most often right on `validation`."""
    config = sized_training(history, _PRESET)
    torch.manual_seed(config.seed)
    model = VisitModel(Recurrent(cell, Vocabulary.of(days, history), len(days.person_id)))
    model.meet(days)
    stepper = Stepper(model.network, masked_place_loss, config, Runtime(device, bf16=False, compile=False))
    best_step, most_right, best_weights = 0, 0, None
    for step, (_, make_batch) in zip(range(1, config.steps + 1), training_stream(model, history, config), strict=False):
        model.network.train()
        stepper.step(make_batch(), step - 1)
        if step % config.validate_every == 0 or step == config.steps:
            n_right = (model.answer(history, validation, 1).places[:, 0] == validation.asked.place).sum()
            if n_right >= most_right:
                best_step, most_right, best_weights = step, n_right, deepcopy(model.network.state_dict())
            elif step - best_step >= _PATIENCE * config.validate_every and step > 0.7 * config.steps:
                break
    model.network.load_state_dict(best_weights)
    return model
