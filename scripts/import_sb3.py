"""canter import-sb3 MODEL.zip --env ENV --out FILE"""

from ..envs.config import EnvConfig
from .flags import add_flags, to_settings, with_dashes
from .main import Parser


def main(words: list[str]) -> None:
    parser = Parser("import-sb3")
    parser.add_argument("path", metavar="MODEL.zip", help="of DQN, A2C, PPO, SAC or TD3")
    parser.add_argument("--env", metavar="ENV", required=True, help="the id that it was trained on")
    parser.add_argument("--out", metavar="FILE", required=True, help="a new policy file")
    parser.add_argument(
        "--normalization", metavar="FILE", help="VecNormalize's mean and var, as .npz"
    )
    parser.add_argument(
        "--unnormalized", action="store_true", help="its observations were not scaled"
    )
    add_flags(
        parser, EnvConfig, only=["env_kwargs", "wrappers", "max_episode_steps", "frame_stack"]
    )
    flags = vars(parser.parse_args(with_dashes(words)))

    from ..experiments.sb3.importing import import_sb3

    import_sb3(**to_settings(flags))
    print(f"Wrote {flags['out']}")
