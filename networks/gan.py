"""Generative adversarial networks. Each has two losses, and `players` says who minimises which."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from .inputs import Units
from .supervised import Scored

Players = dict[str, tuple[nn.Module, Callable[..., Scored]]]


def discriminator_loss(real: Tensor, fake: Tensor) -> Tensor:
    """−log D(x) − log(1 − D(G(z))), from the discriminator's logits."""
    return F.softplus(-real).mean() + F.softplus(fake).mean()


def generator_loss(fake: Tensor) -> Tensor:
    """−log D(G(z)), which unlike log(1 − D(G(z))) has a slope while the generator is poor."""
    return F.softplus(-fake).mean()


class GAN(nn.Module):
    """Goodfellow et al. 2014. Both players work in the standard units of `units`.

    `r1_weight` weighs the squared slope of the discriminator at real rows, which keeps the two from
    circling each other and the generator from dropping modes (Mescheder et al. 2018).
    """

    def __init__(
        self,
        generator: nn.Module,
        discriminator: nn.Module,
        units: Units,
        noise_size: int,
        r1_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.generator, self.discriminator, self.units = generator, discriminator, units
        self.noise_size, self.r1_weight = noise_size, r1_weight

    def players(self) -> Players:
        return {
            "discriminator": (self.discriminator, self.discriminator_loss),
            "generator": (self.generator, self.generator_loss),
        }

    def _fake(self, count: int) -> Tensor:
        noise = torch.randn(count, self.noise_size, device=self.units.mean.device)
        return self.generator(noise).reshape(count, *self.units.shape)

    def discriminator_loss(self, x: Tensor) -> Scored:
        with torch.no_grad():
            fake = self._fake(len(x))
        real = self.units(x).requires_grad_()
        on_real = self.discriminator(real)
        loss = discriminator_loss(on_real, self.discriminator(fake))
        if self.r1_weight:
            (slope,) = torch.autograd.grad(on_real.sum(), real, create_graph=True)
            loss = loss + self.r1_weight * slope.square().sum() / len(x)
        return loss, {}

    def generator_loss(self, x: Tensor) -> Scored:
        return generator_loss(self.discriminator(self._fake(len(x)))), {}

    def sample(self, count: int) -> Tensor:
        return self.units.restore(self._fake(count))


class UNet(nn.Module):
    """[B, C, H, W] → [B, `out_channels`, H, W], halved once for each width and then doubled, with
    a connection across each level (Ronneberger et al. 2015). Its output starts at 0."""

    def __init__(
        self, in_channels: int, out_channels: int, widths: Sequence[int] = (16, 32, 64)
    ) -> None:
        super().__init__()
        self.downs, self.ups = nn.ModuleList(), nn.ModuleList()
        for level, width in enumerate(widths):
            above, deepest = widths[level - 1] if level else in_channels, level == len(widths) - 1
            self.downs.append(nn.Conv2d(above, width, 4, 2, 1))
            up = nn.ConvTranspose2d(
                width * (2 - deepest), above if level else widths[0] // 2, 4, 2, 1
            )
            self.ups.insert(0, up)
        self.last = nn.Conv2d(widths[0] // 2 + in_channels, out_channels, 1, bias=False)
        nn.init.zeros_(self.last.weight)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, x: Tensor) -> Tensor:
        (height, width), multiple = x.shape[2:], 2 ** len(self.downs)
        x = F.pad(x, (0, -width % multiple, 0, -height % multiple))
        x, across = x.contiguous(memory_format=torch.channels_last), []
        for down in self.downs:
            across.append(x)
            x = F.leaky_relu(down(x), 0.2)
        for up in self.ups:
            x = torch.cat([F.leaky_relu(up(x), 0.2), across.pop()], dim=1)
        return self.last(x)[:, :, :height, :width]


class Pix2Pix(nn.Module):
    """A GAN from picture to picture, plus λ·L1 (Isola et al. 2017). Both are [B, C, H, W].

    The discriminator judges patches. Where `choose_base` finds the target near the source's last
    channels, the generator adds to those, and so learns only what changes: in frames, the motion.
    L1 alone leaves out a small thing, such as a ball, until it is sure where that is. `l2_weight`
    adds the squared error, which does not.
    """

    adds: Tensor

    def __init__(
        self,
        source: Sequence[int],
        out_channels: int,
        widths: Sequence[int] = (16, 32, 64),
        l1_weight: float = 100.0,
        l2_weight: float = 0.0,
    ) -> None:
        super().__init__()
        self.source_units = Units(source, alike=True)
        self.units = Units((out_channels, *source[1:]), alike=True)
        self.l2_weight = l2_weight
        self.register_buffer("adds", torch.zeros(()))
        self.generator, self.l1_weight = UNet(source[0], out_channels, widths), l1_weight
        self.discriminator = nn.Sequential(
            nn.Conv2d(source[0] + out_channels, widths[0], 4, 2, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(widths[0], 2 * widths[0], 4, 2, 2),
            nn.LeakyReLU(0.2),
            nn.Conv2d(2 * widths[0], 1, 3, 1, 1),
        )
        self.discriminator.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def players(self) -> Players:
        return {
            "discriminator": (self.discriminator, self.discriminator_loss),
            "generator": (self.generator, self.generator_loss),
        }

    def forward(self, x: Tensor) -> Tensor:
        return self.units.restore(self._fake(x))

    def choose_base(self, x: Tensor, y: Tensor) -> None:
        if x.shape[1] >= y.shape[1]:
            target = self.units(y)
            self.adds.fill_((self.units(x[:, -y.shape[1] :]) - target).norm() < target.norm())

    def _fake(self, x: Tensor) -> Tensor:
        made, channels = self.generator(self.source_units(x)).float(), self.units.shape[0]
        return made + self.adds * self.units(x[:, -channels:]) if x.shape[1] >= channels else made

    def _judge(self, x: Tensor, picture: Tensor) -> Tensor:
        pair = torch.cat([self.source_units(x), picture], dim=1)
        return self.discriminator(pair.contiguous(memory_format=torch.channels_last)).float()

    def discriminator_loss(self, x: Tensor, y: Tensor) -> Scored:
        with torch.no_grad():
            fake = self._fake(x)
        return discriminator_loss(self._judge(x, self.units(y)), self._judge(x, fake)), {}

    def generator_loss(self, x: Tensor, y: Tensor) -> Scored:
        fake = self._fake(x)
        l1, l2 = F.l1_loss(fake, self.units(y)), F.mse_loss(fake, self.units(y))
        loss = generator_loss(self._judge(x, fake)) + self.l1_weight * l1 + self.l2_weight * l2
        return loss, {"l1": l1}

    def loss(self, x: Tensor, y: Tensor) -> Scored:
        """The squared error, which judges it on held-out pictures. Nobody trains on it."""
        return F.mse_loss(self._fake(x), self.units(y)), {}
