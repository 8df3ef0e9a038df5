"""Autoencoders, which squeeze their input through a code, and the variational autoencoder."""

import math

import torch
from torch import Tensor, nn

from .inputs import Units
from .supervised import Scored


class Autoencoder(nn.Module):
    """x → code → x, by squared error. It is as deep as its `encoder` and `decoder` are.

    `sparsity` weighs the code's L1 norm. `contraction` weighs the squared Frobenius norm of the
    code's Jacobian in the standardised input (Rifai et al. 2011). The decoder works in the
    standard units of `units`, which are the data's own until `units.fit` is called.
    """

    def __init__(
        self,
        encoder: nn.Module,
        decoder: nn.Module,
        units: Units,
        sparsity: float = 0.0,
        contraction: float = 0.0,
    ) -> None:
        super().__init__()
        self.encoder, self.decoder, self.units = encoder, decoder, units
        self.sparsity, self.contraction = sparsity, contraction

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encoder(x))

    def decode(self, code: Tensor) -> Tensor:
        return self.units.restore(self.decoder(code))

    def errors(self, code: Tensor, x: Tensor) -> Tensor:
        """[B, entries], in standard units."""
        return self.decoder(code).flatten(1) - self.units(x).flatten(1)

    def loss(self, x: Tensor) -> Scored:
        code, penalty = self._contracted(x) if self.contraction else (self.encoder(x), 0.0)
        error = self.errors(code, x).square().mean()
        loss = error + self.contraction * penalty + self.sparsity * code.abs().sum(1).mean()
        return loss, {"error": error}

    @torch.enable_grad()
    def _contracted(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The code, and the mean of ‖∂code/∂x‖², by one backward pass for each of its entries."""
        x = x.detach().to(x.dtype if x.is_floating_point() else torch.float32).requires_grad_()
        code = self.encoder(x)
        rows = [torch.autograd.grad(entry, x, create_graph=True)[0] for entry in code.sum(0)]
        return code, (torch.stack(rows) / self.units.gain).square().sum().float() / len(x)


class VAE(Autoencoder):
    """A variational autoencoder (Kingma and Welling 2014), whose loss is minus the ELBO.

    The encoder gives the mean and the log variance of q(z|x), side by side. The prior is N(0, I),
    and p(x|z) is a Gaussian with one learned deviation. `beta` weighs the KL term.
    """

    def __init__(
        self, encoder: nn.Module, decoder: nn.Module, units: Units, code_size: int, beta: float = 1
    ) -> None:
        super().__init__(encoder, decoder, units)
        self.code_size, self.beta = code_size, beta
        self.log_deviation = nn.Parameter(torch.full((1,), -1.0))

    def forward(self, x: Tensor) -> Tensor:
        return self.decode(self.encoder(x)[:, : self.code_size])

    def loss(self, x: Tensor) -> Scored:
        mean, log_variance = self.encoder(x).chunk(2, dim=1)
        z = mean + (log_variance / 2).exp() * torch.randn_like(mean)
        errors = self.errors(z, x) / self.log_deviation.exp()
        surprise = (errors.square() / 2 + self.log_deviation + math.log(2 * math.pi) / 2).sum(1)
        kl = gaussian_kl(mean, log_variance)
        elbo = self.units.gain.log().sum() - (surprise + kl).detach()  # of the data, in its units
        return (surprise + self.beta * kl).mean(), {"elbo": elbo, "kl": kl}

    def sample(self, count: int) -> Tensor:
        """The mean of p(x|z), for z from the prior."""
        return self.decode(torch.randn(count, self.code_size, device=self.log_deviation.device))


def gaussian_kl(mean: Tensor, log_variance: Tensor) -> Tensor:
    """KL(N(μ, σ²) ‖ N(0, I)) = ½·Σ (μ² + σ² − 1 − log σ²), for each row."""
    return (mean.square() + log_variance.exp() - 1 - log_variance).sum(1) / 2
