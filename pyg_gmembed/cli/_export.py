"""``gmembed export``."""

import sys
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pyg_gmembed import Embedding, load
from pyg_gmembed._storage.state import arrays_of
from pyg_gmembed._support.atomic import replacing
from pyg_gmembed._support.export import write_csv
from pyg_gmembed.cli._shared import check_output, shortest_decimals


def run(arguments: Namespace) -> None:
    result = load(arguments.embedding)
    saved = result if isinstance(result, Embedding) else result.embedding
    output = arguments.output
    arrays: dict[str, Any] = {name: t.numpy() for name, t in arrays_of(saved.points).items()}
    if arguments.features:
        x = result.features()
        arrays = {"features": (torch.cat(list(x.values())) if isinstance(x, dict) else x).numpy()}
    flat = {name: array.reshape(saved.num_nodes, -1) for name, array in arrays.items()}
    header = ["name", "component"]
    header += [f"{name}_{k + 1}" for name, array in flat.items() for k in range(array.shape[1])]
    table = np.concatenate(list(flat.values()), 1)
    lines = zip(saved.names, saved.component.tolist(), table, strict=True)
    rows = chain(
        [header], ([name, part, *shortest_decimals(numbers)] for name, part, numbers in lines)
    )
    if output is None:
        write_csv(sys.stdout, rows)
        return

    check_output(output, arguments.embedding)
    if (suffix := Path(output).suffix.lower()) not in (".csv", ".npz"):
        raise ValueError(f"The output must end in .csv or .npz, unlike {output}.")
    with replacing(output) as draft:
        if suffix == ".csv":
            with draft.open("w", encoding="utf-8-sig", newline="") as text:
                write_csv(text, rows)
            return
        for key in ("alpha", "scale", "unit"):
            arrays[f"decoder_{key}"] = getattr(saved.decoder, key).detach().numpy()
        arrays["component_scale"] = saved.component_scale.numpy()
        arrays["directed"] = np.array(saved.state.is_one_sided)
        if (reachability := saved.state.landmarks.reachability) is not None:
            arrays |= {f"reachability_{k}": t.numpy() for k, t in reachability.state_dict().items()}
        with draft.open("wb") as file:
            np.savez(file, name=np.array(saved.names), component=saved.component.numpy(), **arrays)
