"""canter predict RUN DATA [--out FILE]"""

import argparse

from .main import Parser


def main(words: list[str]) -> None:
    parser = Parser("predict", argument_default=argparse.SUPPRESS)
    parser.add_argument("run", metavar="RUN", help="a fit's folder, or its model file")
    parser.add_argument("data", metavar="DATA", nargs="?", help="new rows, like the fitted ones")
    parser.add_argument("--out", metavar="FILE", help="a .csv, .txt or .npz [standard output]")
    parser.add_argument("--samples", metavar="N", type=int, help="make new rows, in place of DATA")
    parser.add_argument("--seed", metavar="N", type=int, help="of anything sampled [0]")
    parser.add_argument("--interval", metavar="X", type=float, help="dropout bounds, such as 0.9")
    text = parser.add_argument_group("Text")
    text.add_argument("--decoding", metavar="greedy|sample|beam")
    text.add_argument("--beams", metavar="N", help="[4]")
    text.add_argument("--temperature", metavar="X", help="[1]")
    text.add_argument("--length", metavar="N", help="most tokens to write")
    flags = vars(parser.parse_intermixed_args(words))

    from ..training.fitting.predicting import write_predictions

    write_predictions(**flags)
