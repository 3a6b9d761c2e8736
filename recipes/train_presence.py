"""Train the network of tetrasim/audio/presence.py on clean speech in generated noise.

    python recipes/train_presence.py OUT.npz CORPUS... [--steps N]

It needs PyTorch, and about a quarter of an hour on one core. No recorded noise is used.
"""

import argparse

import numpy as np
import torch
from scipy import ndimage

from tetrasim.audio import presence
from tetrasim.audio.bands import BANDS, Frames, frame_hop
from tetrasim.audio.levels import active_level_db, amplitude
from tetrasim.audio.resampling import resample
from tetrasim.audio.spectra import RATE
from tetrasim.calibration.scenes import NOISES, at_level, coloured
from tetrasim.corpus.loading import load_utterances, sample_utterances
from tetrasim.numerics.networks import UNITS
from tetrasim.storage.archives import save_archive

SAMPLES = 199 * frame_hop(RATE)
EXAMPLES, BATCH = 8000, 32
HIDDEN = 96


class Network(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.first = torch.nn.Linear(presence.INPUTS, HIDDEN)
        self.recurrent = torch.nn.GRU(HIDDEN, UNITS, batch_first=True, bidirectional=True)
        self.mix = torch.nn.Linear(HIDDEN + 2 * UNITS, HIDDEN)
        self.last = torch.nn.Linear(HIDDEN, BANDS)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        heard = self.first(inputs).relu()
        mixed = self.mix(torch.cat([heard, self.recurrent(heard)[0]], -1)).relu()
        return self.last(mixed).sigmoid()

    def layers(self) -> dict[str, np.ndarray]:
        """Each with its bias as the last row."""
        state = {name: value.numpy() for name, value in self.state_dict().items()}
        names = {name: name + ".{}" for name in ("first", "mix", "last")}
        for way, suffix in (("forward", "l0"), ("backward", "l0_reverse")):
            names[f"{way}_input"] = "recurrent.{}_ih_" + suffix
            names[f"{way}_state"] = "recurrent.{}_hh_" + suffix
        return {
            name: np.vstack([state[key.format("weight")].T, state[key.format("bias")]]).astype("f2")
            for name, key in names.items()
        }


def talker(speech: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """A stretch of speech at 0 dB, with another pitch and microphone."""
    x = speech[rng.integers(len(speech))]
    x = x[rng.integers(max(1, len(x) - SAMPLES)) :][: 2 * SAMPLES]
    x = resample(x, int(rng.choice([6800, 7400, 8000, 8000, 8600, 9400, 10400])), RATE)
    x = coloured(np.resize(x, SAMPLES), rng, rng.normal(0, 6), 3)
    return x * np.float32(amplitude(-active_level_db(x, RATE)))


def noise(speech: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """One or two kinds at 0 dB, often with a colour that changes over time."""
    x = np.zeros(SAMPLES, np.float32)
    for level_db in [0, rng.uniform(-15, 0)][: rng.integers(1, 3)]:
        kind = rng.choice([*NOISES, "crackle", "motor", "motor", "crowd"])
        if kind == "crowd":
            sound = sum(np.roll(talker(speech, rng), rng.integers(SAMPLES)) for _ in range(8))
        else:
            sound = NOISES[kind](SAMPLES, rng)
        x += at_level(coloured(sound, rng, rng.normal(0, 5), 4), level_db)
    if rng.random() < 0.5:
        frames = Frames(x, RATE)
        scales = 2 ** rng.uniform(1, 5), 2 ** rng.uniform(0, 4)
        field = ndimage.gaussian_filter(rng.standard_normal(frames.power.shape), scales)
        x = frames.weighted(amplitude(rng.uniform(1, 5) * field / field.std()))
    return at_level(x, 0)


def speech_power(x: np.ndarray) -> np.ndarray:
    """Less the background of the recording itself."""
    power = Frames(x, RATE).power
    return (power - 2.5 * np.quantile(power, 0.12, axis=0)).clip(0).astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("corpora", nargs="+")
    parser.add_argument("--steps", type=int, default=9000)
    arguments = parser.parse_args()
    rng = np.random.default_rng(0)
    torch.manual_seed(0)
    torch.set_num_threads(1)

    corpora = [
        [x for _, x, _ in load_utterances(sample_utterances([corpus], 2000), RATE)]
        for corpus in arguments.corpora
    ]
    talkers = [talker(corpora[i % len(corpora)], rng) for i in range(EXAMPLES)]
    noises = [noise(corpora[i % len(corpora)], rng) for i in range(EXAMPLES)]
    powers = [speech_power(x) for x in talkers]

    def example() -> tuple[np.ndarray, np.ndarray]:
        i, j = rng.integers(EXAMPLES, size=2)
        snr_db = rng.uniform(-2, 24) + 30 * (rng.random() < 0.1)
        frames = Frames(talkers[i] + noises[j] * np.float32(amplitude(-snr_db)), RATE)
        share = np.minimum(powers[i] / frames.power, 1)
        return presence.network_inputs(frames), share ** (1 / presence.SHARE_POWER)

    network = Network()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, arguments.steps, pct_start=0.1)
    for step in range(arguments.steps):
        batch = zip(*(example() for _ in range(BATCH)), strict=True)
        inputs, wanted = (torch.from_numpy(np.stack(part)) for part in batch)
        loss = (network(inputs) - wanted).square().mean()
        optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 0.3)
        optimiser.step()
        schedule.step()
        if step % 500 == 0:
            print(f"step {step}: {loss.item():.4f}", flush=True)
    save_archive(arguments.output, presence.KIND, presence.FORMAT_VERSION, {}, network.layers())


if __name__ == "__main__":
    main()
