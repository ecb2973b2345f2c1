"""NoisyNet with factorised Gaussian noise (Fortunato et al. 2018)."""

import torch
from torch import Tensor, nn

from rl_sweeps.compute.separate import one_run
from rl_sweeps.compute.streams import Streams
from rl_sweeps.errors import UserError
from rl_sweeps.exploration.base import Explorer, ExplorerContext
from rl_sweeps.networks.layers import Linear


class NoisyLinear(Linear):
    """Every call draws fresh noise, so acting, online, selector and target passes share none."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        initial: Streams,
        noise: Streams,
        sigma: float,
        noise_in_eval: bool,
    ) -> None:
        super().__init__(inputs, outputs, initial)
        self.noise, self.noise_in_eval = noise, noise_in_eval
        self.weight_scale = nn.Parameter(torch.full_like(self.weight, sigma / inputs**0.5))
        self.bias_scale = nn.Parameter(torch.full_like(self.bias, sigma / inputs**0.5))

    def weight_and_bias(self) -> tuple[Tensor, Tensor]:
        if not (self.training or self.noise_in_eval):
            return super().weight_and_bias()
        sides = list(self.weight.shape[1:])
        draws = self.noise.normal(1, sum(sides))
        entering, leaving = draws.abs().sqrt_().copysign_(draws).split(sides, dim=-1)
        # Laid out as the weights are, since mixing layouts is slow.
        noise = torch.mul(entering.mT, leaving, out=torch.empty_like(self.weight))
        return self.weight + self.weight_scale * noise, self.bias + self.bias_scale * leaving


class Noisy(Explorer):
    def __init__(self, context: ExplorerContext, sigma: float, noise_in_eval: bool) -> None:
        super().__init__(context)
        self._style = sigma, noise_in_eval

    def linear(self, inputs: int, outputs: int, initial: Streams) -> Linear:
        noise = self._context.streams.matching(initial)
        return NoisyLinear(inputs, outputs, initial, noise, *self._style)

    def metrics(self, network: nn.Module, run: int) -> dict[str, float]:
        layers = [each for each in one_run(network, run).modules() if isinstance(each, NoisyLinear)]
        if not layers:
            raise UserError("This head has no noisy layers. Make them with layers.exploring.")
        scales = [float(layer.weight_scale.detach().abs().mean()) for layer in layers]
        return {"noise_scale": sum(scales) / len(scales)}
