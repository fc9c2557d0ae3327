"""The optimizers' ops, each on variables that start from the row's inputs."""

import numpy as np

from tests.op_table.row import Row, draw, positive

SCALARS = {
    **{"lr": 0.3, "alpha": 0.4, "logbase": 0.7, "sign_decay": 0.9, "epsilon": 0.01},
    **{"beta": 0.6, "beta1": 0.8, "beta2": 0.9, "beta1_power": 0.5, "beta2_power": 0.7},
    **{"rho": 0.85, "momentum": 0.6, "l1": 0.7, "l2": 0.2, "l2_shrinkage": 0.1, "lr_power": -0.6},
    "global_step": 2,
}
DENSE_ONLY = {
    "GradientDescent": ("var", "alpha", None),
    "Adam": ("var m v", "beta1_power beta2_power lr beta1 beta2 epsilon", "use_nesterov"),
    "AdamWithAmsgrad": ("var m v vhat", "beta1_power beta2_power lr beta1 beta2 epsilon", None),
    "AdaMax": ("var m v", "beta1_power lr beta1 beta2 epsilon", None),
    "AddSign": ("var m", "lr alpha sign_decay beta", None),
    "PowerSign": ("var m", "lr logbase sign_decay beta", None),
}
ALSO_SPARSE = {
    "Momentum": ("var accum", "lr momentum", "use_nesterov"),
    "KerasMomentum": ("var accum", "lr momentum", "use_nesterov"),
    "Adagrad": ("var accum", "lr", "update_slots"),
    "AdagradV2": ("var accum", "lr epsilon", "update_slots"),
    "AdagradDA": (
        "var gradient_accumulator gradient_squared_accumulator",
        "lr l1 l2 global_step",
        None,
    ),
    "Adadelta": ("var accum accum_update", "lr rho epsilon", None),
    "RMSProp": ("var ms mom", "lr rho momentum epsilon", None),
    "CenteredRMSProp": ("var mg ms mom", "lr rho momentum epsilon", None),
    "Ftrl": ("var accum linear", "lr l1 l2 lr_power", "multiply_linear_by_lr"),
    "FtrlV2": ("var accum linear", "lr l1 l2 l2_shrinkage lr_power", "multiply_linear_by_lr"),
    "ProximalGradientDescent": ("var", "alpha l1 l2", None),
    "ProximalAdagrad": ("var accum", "lr l1 l2", None),
}
"""For each formula: its variables, its scalars, and its switch."""
SIGNED = {"var": 1, "m": -0.5, "mg": 0.1, "linear": 0.8, "gradient_accumulator": 0.9}
"""The variables that may be negative, and their starting values as multiples of an input."""


def updated(tf, op_type, starts, arguments):
    variables = {name: tf.Variable(x, use_resource=True) for name, x in starts.items()}
    handles = {name: v.handle for name, v in variables.items()}
    initializers = [v.initializer for v in variables.values() if v.initializer is not None]
    with tf.control_dependencies(initializers):
        step = getattr(tf.raw_ops, op_type)(**handles, **arguments)
    with tf.control_dependencies([step]):
        return [v.read_value() for v in variables.values()]


def row(op_type, states, scalars, switch, *indices):
    def build(tf, signed, unsigned, grad, *indices):
        starts = {
            name: signed * SIGNED[name] if name in SIGNED else unsigned * (1 + at / 8)
            for at, name in enumerate(states.split())
        }
        arguments = {
            name: tf.constant(SCALARS[name], "int64" if name == "global_step" else grad.dtype)
            for name in scalars.split()
        }
        arguments["delta" if op_type.endswith("Descent") and not indices else "grad"] = grad
        arguments.update(zip(["indices"], indices, strict=False))
        settings = [{switch: False}, {switch: True}] if switch else [{}]
        return [x for more in settings for x in updated(tf, op_type, starts, arguments | more)]

    inputs = (draw(4, 3), positive(4, 3), draw(4, 3), *indices)
    return Row(op_type, build, inputs, ("float64",), 0, not indices, needs_static="shape")


ROWS = [
    *(row(f"ResourceApply{name}", *parts) for name, parts in (DENSE_ONLY | ALSO_SPARSE).items()),
    *(
        row(f"ResourceSparseApply{name}", *parts, np.int32([2, 0, 2, 2]))
        for name, parts in ALSO_SPARSE.items()
    ),
]
