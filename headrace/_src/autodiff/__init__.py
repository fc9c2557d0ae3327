"""The gradient driver, and the gradients of control flow."""

from headrace._src.autodiff import control as control
