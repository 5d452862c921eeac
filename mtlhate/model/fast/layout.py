"""Notices a module that was wrapped, replaced or hooked, which the packed pass would go past."""

from torch import nn


class Layout:
    """A model's modules as they were when its packed form was built.

    Comparing results cannot find such a change, because a new adapter starts out with no effect.
    """

    def __init__(self, model: nn.Module) -> None:
        self.model = model
        self._modules = [(module, dict(module._modules)) for module in model.modules()]

    def matches(self, model: nn.Module) -> bool:
        """Return whether the model still has these modules, and each does only what its class does."""
        return model is self.model and all(
            module._modules == children and not is_hooked(module) for module, children in self._modules
        )


def is_hooked(module: nn.Module) -> bool:
    """Return whether a module has hooks or a `forward` of its own. Torch has no public way to list hooks."""
    return bool(
        module._forward_pre_hooks
        or module._forward_hooks
        or module._backward_pre_hooks
        or module._backward_hooks
        or "forward" in vars(module)
    )
