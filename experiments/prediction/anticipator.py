"""NeuralAnticipator against one MLP and xcsf, each given its CPU time. About 12 minutes."""

import gymnasium
import numpy as np
import pandas as pd
import torch
from torch import nn

from experiments import xcsf_peer
from experiments.protocol import clock, show, start, timed
from experiments.torch_peer import train_for
from neurolcs import NeuralAnticipator

STEPS, TEST_STEPS = 50_000, 10_000


def transitions(name: str, n_steps: int, seed: int) -> tuple[np.ndarray, ...]:
    env, rows = gymnasium.make(name), []
    env.action_space.seed(seed)
    observation, _ = env.reset(seed=seed + 10**6)
    for _ in range(n_steps):
        action = env.action_space.sample()
        following, _, terminated, truncated, _ = env.step(action)
        rows.append((observation, np.ravel(action), following))
        observation = env.reset()[0] if terminated or truncated else following
    return tuple(np.array(column, np.float32) for column in zip(*rows, strict=True))


def mlp(X, Y, test, seconds: float, seed: int, width: int, rate: float) -> np.ndarray:
    """Three SiLU layers, Adam with cosine decay, batches of 256."""
    torch.manual_seed(seed)
    hidden = [part for n in (X.shape[1], width, width) for part in (nn.Linear(n, width), nn.SiLU())]
    network = nn.Sequential(*hidden, nn.Linear(width, Y.shape[1]))

    def batches():
        return torch.randint(len(X), (8, 256))  # a round is short, so it barely overruns the time

    for _ in train_for(seconds, network, torch.tensor(X), torch.tensor(Y), rate, batches, clock):
        pass
    return network(torch.tensor(test)).detach().numpy()


def xcsf(X, Y, test, seconds: float, seed: int, rules: int, kind: str, box: float) -> np.ndarray:
    low, span = X.min(0), np.ptp(X, axis=0)
    prediction = {"type": kind}
    if kind == "neural":
        prediction = xcsf_peer.layers(
            (16, "selu"), (Y.shape[1], "linear"), **xcsf_peer.descent(0.003)
        )
    settings = {"pop_size": rules, "prediction": prediction, **xcsf_peer.boxes(box)}
    system = xcsf_peer.build(X.shape[1], Y.shape[1], seed, **settings)
    xcsf_peer.train(system, (X - low) / span, Y, seconds)
    return xcsf_peer.predict(system, (test - low) / span, Y.mean(0))


PEERS = {
    "MLP": (mlp, [(64, 0.003), (64, 0.01), (128, 0.005)]),
    "xcsf": (xcsf, [(100, "neural", 0), (500, "rls_linear", 0.1), (100, "rls_quadratic", 0.2)]),
}


def peer_error(peer, settings, train, test, seconds: float, seed: int) -> float:
    """Peers also predict the change, from standardised inputs and targets."""
    X, Y, rows = np.hstack(train[:2]), train[2] - train[0], np.hstack(test[:2])
    X, rows = ((each - X.mean(0)) / X.std(0) for each in (X, rows))
    change = peer(X, (Y - Y.mean(0)) / Y.std(0), rows, seconds, seed, *settings)
    return error(test[0] + change * Y.std(0) + Y.mean(0), test)


def error(predicted: np.ndarray, test) -> float:
    """The mean squared error of the next observation, in its own units."""
    return float(np.nan_to_num(np.mean((predicted - test[2]) ** 2), nan=np.inf))


def main() -> None:
    options = start(__doc__, sets=("Pendulum-v1", "MountainCar-v0", "Acrobot-v1"))
    records = []
    for name in options.sets:
        train, trial, test = (
            transitions(name, n, i) for i, n in enumerate((STEPS, 5000, TEST_STEPS))
        )
        chosen = {}
        for seed in range(options.seeds):
            model, seconds = timed(NeuralAnticipator(random_state=seed, device="cpu").fit, train)
            record = {
                "set": name,
                "seconds": seconds,
                "neurolcs": error(model.predict(*test[:2]), test),
            }
            for method, (peer, grid) in PEERS.items():
                if method not in chosen:
                    trials = [peer_error(peer, each, train, trial, seconds / 2, 0) for each in grid]
                    chosen[method] = grid[int(np.argmin(trials))]
                record[method] = peer_error(peer, chosen[method], train, test, seconds, seed)
            records.append(record)
            print(record, chosen, flush=True)
    table = pd.DataFrame(records).groupby("set", sort=False).mean()
    show(
        "One-step error", table.assign(**{f"over {p}'s": table.neurolcs / table[p] for p in PEERS})
    )


if __name__ == "__main__":
    main()
