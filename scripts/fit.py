"""canter fit MODEL DATA [--target COLUMN] [--out DIR] [--json] [--SETTING VALUE ...]"""

import contextlib
import json
import sys

from ..runtime.config import RuntimeConfig
from ..training.fitting.config import MODELS, FitConfig, defaults_of, find_model
from .flags import add_flags, name_in, parse_with_strays, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    words = with_dashes(words)
    model = name_in(words, MODELS, "model")
    parser = Parser(
        "fit",
        usage="canter fit MODEL DATA [--SETTING VALUE ...]",
        epilog=None if model else "For a model's own settings: canter fit MODEL --help",
    )
    parser.add_argument("model", metavar="MODEL", nargs="?", help=", ".join(MODELS))
    parser.add_argument("data", metavar="DATA", nargs="?", help="a table, an .npz or a text file")
    parser.add_argument("--out", metavar="DIR", help="the run folder [runs/MODEL-DATA-seedN]")
    parser.add_argument("--config", metavar="FILE", help="a YAML file of settings")
    parser.add_argument("--json", action="store_true", help="print the metrics as JSON")
    own, defaults = (find_model(model).Config, defaults_of(model)) if model else (FitConfig, {})
    for config in (own, RuntimeConfig):
        add_flags(parser, config, defaults=defaults)
    flags = parse_with_strays(parser, words)
    as_json = flags.pop("json")

    from ..training.fitting.api import fit

    lists = {name: flags.pop(name) for name in ("inputs", "ignore", "categorical") if name in flags}
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = fit(**to_settings(flags), **lists)
    if as_json:
        print(json.dumps({"path": str(result.path), **result.metrics}))
