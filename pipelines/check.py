"""Show what a model predicts over its prior, before any sampling.

examples:
  pyaspic check --model SFI:sfi4l
  pyaspic check --potential 'tanh(phi/sqrt(6*alpha))^2' --field=0:inf \\
      --prior 'alpha=loguniform(0.01,100)' --output t-model.pdf
"""

import re

from pipelines import command
from pipelines.modulated import check_modulation
from pipelines.posterior import Posterior
from pipelines.runtime.errors import PipelineError
from pipelines.survey import Survey, check

__all__ = ["Survey", "check"]


def main(argv: list[str] | None = None) -> None:
    """Run the command."""
    parser = command.Parser("check", __doc__)
    command.add_model_options(parser)
    command.add_dynamics_option(parser)
    command.add_data_options(parser)
    where = parser.add_mutually_exclusive_group()
    where.add_argument(
        "--output", metavar="FILE", help="the figure: .png, .pdf or .svg (default MODEL-check.png)"
    )
    where.add_argument("--no-figure", action="store_true", help="print the summary alone")
    command.add_overwrite_option(parser)
    args = parser.parse_args(argv)

    hypothesis = command.hypothesis_from(args)
    if args.dynamics is not None:
        hypothesis = hypothesis.with_dynamics(args.dynamics)
    posterior = Posterior(hypothesis, command.joint_from(args))
    label = hypothesis.label
    check_modulation(hypothesis, posterior.joint)
    survey = check(hypothesis, posterior.ranges)
    print(survey, flush=True)
    if not survey.viable_fraction:
        raise PipelineError(
            f"{label} is viable nowhere, for the reasons above; change its priors or potential"
        )
    if not args.no_figure:
        from pipelines.figures.style import save
        from pipelines.figures.survey import draw

        path = args.output or f"{re.sub(r'[^A-Za-z0-9_]+', '-', label).strip('-')[:60] or 'model'}-check.png"
        save(draw(survey), path, "check", args.overwrite)
        print(f"\nFigure saved as {path}")


if __name__ == "__main__":
    command.run(main)
