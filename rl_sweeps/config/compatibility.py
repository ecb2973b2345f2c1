"""Which combinations of options can run."""

from rl_sweeps.config.run import RunConfig


def conflicts(config: RunConfig) -> list[str]:
    """The reasons why this combination makes no sense. None means that it can run."""
    options = config.options.values()
    provided = {capability for option in options for capability in option.provides()}
    if config.spec.observation == "discrete":
        provided.add("discrete states")
    if config.spec.has_images:
        provided.add("images")
    if config.spec.has_model:
        provided.add("model")
    return [
        reason
        for option in options
        for capability, reason in option.needs().items()
        if capability not in provided
    ]
